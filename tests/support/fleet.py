"""Records for the collector's tests. They are simulated, and passed off as measured so that they count."""

import functools
import uuid
from datetime import timedelta

from msgspec.structs import replace

from ecoaccel.audit.pipeline import run_audit
from ecoaccel.evidence.simulated.server import simulated_server
from ecoaccel.job.job import Job
from ecoaccel.record.drive import Erasure
from ecoaccel.record.policy import Policy


@functools.cache
def erased(server="a100", seconds=0.3):
    erasure = Erasure(level_asked="clear", level="clear", grounds="a test")
    job = Job(lot="L1", policy=Policy(quick_seconds=seconds))
    return run_audit(simulated_server(server), job, lambda _: None, erasure=erasure)


def audit_of(server, parts_of=None, lot="L1", hours_later=0, like=None, drives=None, **changes):
    """Its cards' serials are SERVER-G0 and so on, and its drives' SERVER-D0."""
    record, parts, later = like or erased(), parts_of or server, timedelta(hours=hours_later)
    listed = record.drives if drives is None else record.drives[:1] * drives
    made = {
        "id": str(uuid.uuid4()),
        "evidence": "measured",
        "started_at": record.started_at + later,
        "finished_at": record.finished_at + later,
        "host": replace(record.host, serial=server),
        "job": replace(record.job, lot=lot),
        "accelerators": tuple(
            replace(card, serial=f"{parts}-G{n}", uuid=f"GPU-{parts}-{n}") for n, card in enumerate(record.accelerators)
        ),
        "drives": tuple(replace(drive, serial=f"{parts}-D{n}", slot=f"Bay {n}") for n, drive in enumerate(listed)),
    }
    return replace(record, **made | changes)


def with_failed_drive(record):
    """The first drive's erase failed."""
    first, *others = record.drives
    failed = replace(first, verdict="fail", level=None, technique=None, reasons=("The drive kept its data.",))
    return replace(record, drives=(failed, *others), verdict="fail", data_verdict="fail")


def only_checked(record):
    drives = tuple(replace(drive, level=None, technique=None, sanitization=None) for drive in record.drives)
    return replace(record, drives=drives, erasure=Erasure())
