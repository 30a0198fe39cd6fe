"""A boot's job, key and time, gathered from the kernel command line, the stick and the collector."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from msgspec.structs import replace

from ecoaccel.appliance.sticks import find_sticks, with_stick
from ecoaccel.appliance.system import configure_network
from ecoaccel.audit.clock import Clock
from ecoaccel.certificate.keys import Signer, fingerprint, issued_at, lot_of
from ecoaccel.delivery.client import CollectorClient
from ecoaccel.delivery.connection import CollectorAddress
from ecoaccel.delivery.protocol import Assignment, Permit
from ecoaccel.delivery.stick import JOB, StickContents, issuer_on, read_stick
from ecoaccel.errors import InputError
from ecoaccel.files import decode_text
from ecoaccel.hardware.host.tpm import own_tpm
from ecoaccel.job.assets import AssetList
from ecoaccel.job.assets.reader import parse_assets
from ecoaccel.job.job import Job, assets_name, job_table
from ecoaccel.job.kernel_line import KernelSettings
from ecoaccel.job.layers import combine, is_granted_by_stick
from ecoaccel.job.toml_file import Table
from ecoaccel.record.gate import SiteState
from ecoaccel.record.record import Host

# A hardware clock often keeps local time.
_SKEW = timedelta(hours=14)
_NO_JOB = "default job"

# Given the collector, and whether the audit could go ahead without it, fetches the assignment.
Fetch = Callable[[CollectorClient, bool], Assignment | None]


@dataclass(frozen=True)
class BootConfiguration:
    """All that an audit needs from outside the server. `job_source` says whose job it runs."""

    job: Job
    job_source: str
    assets: AssetList | None
    issuer: Signer | None
    collector: CollectorClient | None
    clock: Clock
    stick_lot: str | None
    erased_before: bool
    certified_before: bool
    is_lot_closed: bool
    is_serial_shared: bool
    site: SiteState | None
    warning: str | None
    on_stick: Table | None
    kernel: KernelSettings

    @property
    def has_job(self) -> bool:
        return self.job_source != _NO_JOB

    @property
    def is_self_signing(self) -> bool:
        """Whether there is no authority to be had, unless a stick with a key turns up."""
        return not (self.issuer or self.collector)

    @property
    def is_granted_by_stick(self) -> bool:
        return is_granted_by_stick(self.on_stick or {}, self.kernel.job)

    def after(self, permit: Permit) -> "BootConfiguration":
        """With what the collector says now."""
        fetched = job_table(permit.job, "The collector's job") if permit.job else None
        return dataclasses.replace(
            self,
            job=combine(fetched, self.on_stick, self.kernel.job),
            erased_before=self.erased_before or permit.erased_before,
            is_serial_shared=self.is_serial_shared or permit.is_serial_shared,
        )


def read_job_stick(host: Host) -> StickContents | None:
    sticks = [with_stick(stick, False, functools.partial(read_stick, host=host)) for stick in find_sticks()]
    with_jobs = [stick for stick in sticks if stick.job is not None]
    if len({stick.job for stick in with_jobs}) > 1:
        raise InputError("Two sticks hold different jobs. Take one out.")
    if not sticks:
        return None
    erased = frozenset().union(*(stick.erased for stick in sticks))
    machines = frozenset().union(*(stick.machines for stick in sticks))
    return dataclasses.replace((with_jobs or sticks)[0], erased=erased, machines=machines)


def gather(
    kernel: KernelSettings, stick: StickContents | None, host: Host, clock: Clock, fetch: Fetch
) -> BootConfiguration:
    """`clock` is the operator's, if they have set one."""
    name = f"The stick's {JOB}"
    on_stick = job_table(decode_text(stick.job, name), name) if stick and stick.job is not None else None
    local = combine(None, on_stick, kernel.job)
    assets = _assets_on(stick, local.assets, local) if stick and local.assets else None
    issuer = issuer_on(stick) if stick else None
    configure_network(local)

    collector, assignment = None, None
    if local.collector:
        authority = local.fingerprint or (fingerprint(issuer.chain[-1]) if issuer else None)
        address = CollectorAddress.parse(local.collector, authority, local.token)
        # The TPM is this machine's, and says nothing of a simulated server.
        collector = CollectorClient(address, attempts=1, tpm=None if kernel.simulate else own_tpm() or "no_tpm")
        assignment = fetch(collector, on_stick is not None)
    if assignment:
        clock = Clock.set_to(assignment.time, "collector")
    elif stick and issuer and clock.source == "system":
        clock = _held_against(stick, issuer, clock)

    fetched = job_table(assignment.job, "The collector's job") if assignment and assignment.job else None
    job = combine(fetched, on_stick, kernel.job)
    if assignment and job.lot not in (None, assignment.lot):
        raise InputError(f"The job is for lot {job.lot}, and the collector's token is for lot {assignment.lot}.")
    if assignment and job.lot_id not in (None, assignment.lot_id):
        raise InputError(f"The job's `lot_id` is not that of the collector's lot {assignment.lot}.")
    if assignment:
        job = replace(job, lot=assignment.lot, lot_id=assignment.lot_id)
    if issuer and not assignment and job.lot not in (None, lot_of(issuer.chain[0])):
        raise InputError(f"The job is for lot {job.lot}, and the stick's key is for lot {lot_of(issuer.chain[0])}.")
    stick_lot = on_stick.get("lot") if on_stick else None
    return BootConfiguration(
        job=job,
        job_source=_source_of(fetched, on_stick),
        assets=assets or (rows_in(assignment) if assignment else None),
        issuer=issuer if issuer and job.lot in (None, lot_of(issuer.chain[0])) else None,
        collector=collector,
        clock=clock,
        stick_lot=stick_lot,
        erased_before=bool((assignment and assignment.erased_before) or (stick and stick.has_erased(stick_lot, host))),
        certified_before=bool(assignment and assignment.certified_before),
        is_lot_closed=bool(assignment and assignment.is_closed),
        is_serial_shared=bool((assignment and assignment.is_serial_shared) or (stick and stick.knows_namesake(host))),
        site=assignment.site if assignment else stick.site if stick else None,
        warning=None if assignment else _time_warning(clock, issuer),
        on_stick=on_stick,
        kernel=kernel,
    )


def rows_in(assignment: Assignment) -> AssetList | None:
    if assignment.assets is None:
        return None
    return AssetList(assignment.assets, assignment.asset_rows, others=assignment.other_rows)


def _source_of(fetched: object, on_stick: object) -> str:
    if on_stick is None:
        return _NO_JOB if fetched is None else "collector's job"
    return "stick's job" if fetched is None else "stick's job first"


def _assets_on(stick: StickContents, path: str, job: Job) -> AssetList:
    name = assets_name(path)
    if name.lower() not in stick.files:
        raise InputError(f"The job's asset list, {name}, is not on the stick.")
    return parse_assets(stick.files[name.lower()], f"The stick's {name}", job.asset_columns)


def _held_against(stick: StickContents, issuer: Signer, clock: Clock) -> Clock:
    """The server's clock, unless the stick shows that it is behind."""
    prepared = issued_at(issuer.chain[0])
    # If it has gone back, what this audit finds would be dated before what the last one did.
    if stick.clock_reached and clock.now() < stick.clock_reached:
        return Clock.set_to(max(prepared, stick.clock_reached), "stick")
    return Clock.set_to(prepared, "stick") if clock.now() < prepared - _SKEW else clock


def _time_warning(clock: Clock, issuer: Signer | None) -> str | None:
    remedy = "Type date YYYY-MM-DD HH:MM (UTC), then rerun."
    if clock.source == "stick":
        return f"The server's clock is behind, so the true time is not known. {remedy}"
    if issuer and clock.now() > issuer.chain[0].not_valid_after_utc:
        return f"The stick's key has expired by the clock ({clock.now():%Y-%m-%d}). If the clock is wrong: {remedy}"
    return None
