"""What a stick's ECOACCEL partition holds, as a folder."""

import re
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from ecoaccel.certificate.authority import CERTIFICATE_FILE
from ecoaccel.certificate.issue import Certificate
from ecoaccel.certificate.keys import Role, Signer, Subject, chain_pem
from ecoaccel.delivery.folder import save_certificate
from ecoaccel.errors import DeliveryError, InputError
from ecoaccel.files import read_bytes, write_durably
from ecoaccel.record.gate import SiteState
from ecoaccel.record.record import Host, now

JOB, ISSUER_KEY, ISSUER_CHAIN = "job.toml", "issuer.key", "issuer.pem"
CERTIFICATES, ERASED = "certificates", "erased"

_LARGEST_MIB = 16
_LIST_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls")


@dataclass(frozen=True)
class StickContents:
    """A copy in RAM. `files` are by lower-case name, as FAT ignores case."""

    files: dict[str, bytes]
    erased: frozenset[str]
    site: SiteState | None = None

    @property
    def job(self) -> bytes | None:
        # Notepad adds .txt, and Windows hides that it did.
        return self.files.get(JOB, self.files.get(f"{JOB}.txt"))

    def has_erased(self, lot: str | None, host: Host) -> bool:
        return host.key is not None and _erased_name(lot, host.key).lower() in self.erased


def files_for_stick(job: bytes, lot: str, authority: Signer, life: timedelta) -> tuple[dict[str, bytes], Signer]:
    issuer = authority.new_signer(Subject(Role.ISSUER, lot=lot), now(), life)
    files = {
        JOB: job,
        ISSUER_KEY: issuer.key_pem(),
        ISSUER_CHAIN: chain_pem(issuer.chain).encode(),
        CERTIFICATE_FILE: chain_pem(authority.chain).encode(),
    }
    return files, issuer


def read_stick(folder: Path) -> StickContents:
    def is_wanted(path: Path) -> bool:
        name = path.name.lower()
        is_ours = name in (JOB, ISSUER_KEY, ISSUER_CHAIN) or name.endswith(_LIST_SUFFIXES)
        return is_ours and not name.startswith(".") and path.is_file() and path.stat().st_size <= _LARGEST_MIB << 20

    try:
        files = {path.name.lower(): read_bytes(path, _LARGEST_MIB) for path in folder.iterdir() if is_wanted(path)}
        return StickContents(files, frozenset(path.name.lower() for path in (folder / ERASED).glob("*")))
    except OSError as error:
        raise InputError(f"The stick cannot be read: {error.strerror}.") from None


def write_to_stick(folder: Path, certificate: Certificate, lot: str | None, will_verify: bool = True) -> Path:
    """Returns the PDF's path on the stick. `lot` is the one in the stick's own job."""
    # Kept apart, so that the same record can follow under a good key.
    home = folder / CERTIFICATES if will_verify else folder / CERTIFICATES / "untrusted"
    try:
        saved = save_certificate(certificate, home)
    except DeliveryError as error:
        raise DeliveryError(str(error).replace(str(home), "The stick")) from None
    record = certificate.record
    if record.evidence == "measured" and record.erasure.level and record.host.key:
        mark = folder / ERASED / _erased_name(lot, record.host.key)
        try:
            mark.parent.mkdir(exist_ok=True)
            if not mark.exists():
                write_durably(mark, f"Erased: see {saved.name}. Delete this file to erase it again.\r\n".encode())
        except OSError as error:
            raise DeliveryError(f"The stick cannot be written: {error.strerror}.") from None
    return saved.relative_to(folder)


def _erased_name(lot: str | None, server: str) -> str:
    return re.sub(r"[^\w-]+", "-", f"{(lot or '')[:60]}_{server[:60]}") + ".txt"
