"""What a stick's ECOACCEL partition holds, as a folder."""

import contextlib
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

from ecoaccel.certificate.acceptance import Acceptance, Verifier
from ecoaccel.certificate.authority import CERTIFICATE_FILE, parse_signer
from ecoaccel.certificate.dsse import LARGEST_MIB
from ecoaccel.certificate.issue import Certificate
from ecoaccel.certificate.keys import Role, Signer, Subject, chain_pem, lot_of
from ecoaccel.certificate.trust import Trust
from ecoaccel.certificate.verification import open_certificate
from ecoaccel.delivery.folder import UNTRUSTED, save_certificate, save_log
from ecoaccel.delivery.resumption import clock_reached, erased_in, finished_before_the_cut, made_on
from ecoaccel.delivery.stick_state import state_among
from ecoaccel.errors import DeliveryError, EcoAccelError, InputError
from ecoaccel.files import decode_output, read_bytes, write_durably
from ecoaccel.identity.servers import ServerMarks, marks_of_server, share_a_serial
from ecoaccel.record.drive import EarlierErase
from ecoaccel.record.gate import SiteState
from ecoaccel.record.record import Host, Record, now
from ecoaccel.standing.lot import is_erased

JOB, ISSUER_KEY, ISSUER_CHAIN = "job.toml", "issuer.key", "issuer.pem"
CERTIFICATES, ERASED = "certificates", "erased"

_LARGEST_MIB = 16
_LIST_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls")


@dataclass(frozen=True)
class StickContents:
    """A stick, copied into RAM. `files` are by lower-case name, as FAT ignores case.

    `erased` are the names of its marks, and `machines` are those that it holds certificates of.
    `erased_drives` are the names of the drives that are erased in its key's lot, and `finished` are those that this
    machine's last run had erased before it was cut off. `clock_reached` is the latest time that this machine's own
    clock gave to one of them.
    """

    files: dict[str, bytes]
    erased: frozenset[str]
    machines: frozenset[ServerMarks] = frozenset()
    site: SiteState | None = None
    erased_drives: frozenset[str] = frozenset()
    finished: tuple[EarlierErase, ...] = ()
    clock_reached: datetime | None = None

    @property
    def job(self) -> bytes | None:
        # Notepad adds .txt, and Windows hides that it did.
        return self.files.get(JOB, self.files.get(f"{JOB}.txt"))

    def has_erased(self, lot: str | None, host: Host) -> bool:
        if host.key is None:
            return False
        # An earlier release named a mark by the serial alone. It is this machine's unless the stick shows otherwise.
        may_be_its_own = marks_of_server(host) in self.machines or not self.knows_namesake(host)
        names = _mark_names(lot, host) if may_be_its_own else _mark_names(lot, host)[:1]
        return any(name.lower() in self.erased for name in names)

    def knows_namesake(self, host: Host) -> bool:
        """Whether it holds a certificate of another machine with this one's serial."""
        return any(share_a_serial(machine, marks_of_server(host)) for machine in self.machines)


def files_for_stick(job: bytes, lot: str, authority: Signer, life: timedelta) -> tuple[dict[str, bytes], Signer]:
    issuer = authority.new_signer(Subject(Role.ISSUER, lot=lot), now(), life)
    files = {
        JOB: job,
        ISSUER_KEY: issuer.key_pem(),
        ISSUER_CHAIN: chain_pem(issuer.certificates).encode(),
        CERTIFICATE_FILE: chain_pem(authority.chain).encode(),
    }
    return files, issuer


def issuer_on(stick: StickContents) -> Signer | None:
    if ISSUER_KEY not in stick.files:
        return None
    names = (f"The stick's {ISSUER_KEY}", f"the stick's {ISSUER_CHAIN}")
    key, chain = (decode_output(stick.files.get(name, b"")) for name in (ISSUER_KEY, ISSUER_CHAIN))
    return parse_signer(key, chain, *names)


def read_stick(folder: Path, host: Host | None = None) -> StickContents:
    """`host` is the machine that it is plugged into, which may have an erase to take up again."""
    issuer = issuer_on(stick := read_files(folder))
    lot, trust = (lot_of(issuer.chain[0]), Trust(issuer.chain[-1:])) if issuer else (None, Trust())
    with _reading():
        marks = {path.name.lower() for path in (folder / ERASED).glob("*")}
        accepted = list(acceptances_in(folder / CERTIFICATES, trust))
    records = _whoever_signed(accepted)
    own = made_on(host, accepted) if host else []
    # An earlier release also marked servers whose erase had not succeeded.
    disproved = {mark for mark, audits in _erases_by_mark(records).items() if not is_erased(audits)}
    return replace(
        stick,
        erased=frozenset(marks - disproved),
        machines=frozenset(marks_of_server(record.host) for record in records),
        site=state_among(accepted) if issuer else None,
        erased_drives=frozenset(erased_in(records, lot)),
        finished=finished_before_the_cut(own, lot),
        clock_reached=clock_reached(own),
    )


def read_files(folder: Path) -> StickContents:
    """Its job, its key and its lists, without what its certificates say."""

    def is_wanted(path: Path) -> bool:
        name = path.name.lower()
        is_ours = name in (JOB, ISSUER_KEY, ISSUER_CHAIN) or name.endswith(_LIST_SUFFIXES)
        return is_ours and not name.startswith(".") and path.is_file() and path.stat().st_size <= _LARGEST_MIB << 20

    with _reading():
        files = {path.name.lower(): read_bytes(path, _LARGEST_MIB) for path in folder.iterdir() if is_wanted(path)}
    return StickContents(files, frozenset())


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"The stick cannot be read: {error.strerror}.") from None


def write_to_stick(
    folder: Path, certificate: Certificate, lot: str | None, will_verify: bool = True, log_text: str = ""
) -> Path:
    """Returns the PDF's path on the stick. `lot` is the one in the stick's own job."""
    home = folder / CERTIFICATES if will_verify else folder / CERTIFICATES / UNTRUSTED
    try:
        saved = save_certificate(certificate, home)
    except DeliveryError as error:
        raise DeliveryError(str(error).replace(str(home), "The stick")) from None
    record = certificate.record
    # The stick holds the certificate, which is all that the server waits for.
    with contextlib.suppress(DeliveryError):
        save_log(certificate, saved, log_text)
    # A check adds no mark, or it would undo the deletion of one.
    if (
        record.evidence == "measured"
        and record.host.key
        and any(drive.level for drive in record.drives)
        and is_erased([record])
    ):
        mark = folder / ERASED / _mark_names(lot, record.host)[0]
        try:
            mark.parent.mkdir(exist_ok=True)
            if not mark.exists():
                write_durably(mark, f"Erased: see {saved.name}. Delete this file to erase it again.\r\n".encode())
        except OSError as error:
            raise DeliveryError(f"The stick cannot be written: {error.strerror}.") from None
    return saved.relative_to(folder)


def acceptances_in(folder: Path, trust: Trust) -> Iterator[Acceptance]:
    """For each certificate under a folder. A file that is damaged is named when the stick is imported."""
    for path in sorted(folder.rglob("*.dsse.json")):
        with contextlib.suppress(EcoAccelError):
            yield Verifier(trust).accept(open_certificate(read_bytes(path, LARGEST_MIB), path.name))


def records_in(folder: Path) -> list[Record]:
    return _whoever_signed(acceptances_in(folder, Trust()))


def _whoever_signed(accepted: Iterable[Acceptance]) -> list[Record]:
    """Whoever can forge one of these can as well write or delete a mark, so the signer is not asked after."""
    return [each.record for each in accepted if each.objections.keys() <= {"untrusted"}]


def _erases_by_mark(records: list[Record]) -> dict[str, list[Record]]:
    audits = defaultdict(list)
    for record in (record for record in records if record.host.key and record.erasure.level and not record.station):
        for name in _mark_names(record.job.lot, record.host):
            audits[name.lower()].append(record)
    return audits


def _mark_names(lot: str | None, host: Host) -> list[str]:
    """The name of a machine's mark, and then any other that it may have. Two machines can have one serial."""
    stem = re.sub(r"[^\w-]+", "-", f"{(lot or '')[:60]}_{(host.key or '')[:60]}")
    marks = marks_of_server(host)
    if not (marks.uuid or marks.board_serial):
        return [f"{stem}.txt"]
    digest = hashlib.sha256(f"{marks.uuid}/{marks.board_serial}".encode()).hexdigest()
    return [f"{stem}_{digest[:8]}.txt", f"{stem}.txt"]
