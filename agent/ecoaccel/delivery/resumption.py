"""What the certificates in a folder or on a stick say of earlier runs, where there is no collector to ask."""

from collections.abc import Iterable
from datetime import datetime

from ecoaccel.certificate.acceptance import Acceptance
from ecoaccel.identity.servers import marks_of_server, server_likeness
from ecoaccel.record.drive import EarlierErase
from ecoaccel.record.record import Host, Record
from ecoaccel.standing.lot import standing_after


def made_on(host: Host, accepted: Iterable[Acceptance]) -> list[Acceptance]:
    """A machine's own certificates. A new one may repeat what they say, so only those that count are given."""
    counting, machine = (each for each in accepted if not each.objections), marks_of_server(host)
    return [each for each in counting if server_likeness(marks_of_server(each.record.host), machine) == "same"]


def finished_before_the_cut(of_one_machine: Iterable[Acceptance], lot: str | None) -> tuple[EarlierErase, ...]:
    own = [each for each in of_one_machine if each.record.job.lot == lot and not each.record.station]
    own.sort(key=lambda each: each.record.finished_at)
    finished = standing_after([each.record for each in own]).finished_before_the_cut(0)
    sources = ((own[seen.audit.id], seen.device.position) for seen in finished)
    return tuple(
        EarlierErase(each.record.drives[position], each.certificate.record_sha256, each.record.started_at)
        for each, position in sources
    )


def clock_reached(of_one_machine: Iterable[Acceptance]) -> datetime | None:
    """The latest time that a machine's own clock has shown."""
    records = (each.record for each in of_one_machine)
    return max((record.finished_at for record in records if record.timing.source == "system"), default=None)


def erased_in(records: Iterable[Record], lot: str | None) -> set[str]:
    """The names of the drives whose erase in that lot stands."""
    own = (record for record in records if record.job.lot == lot and record.evidence == "measured")
    cases = standing_after(sorted(own, key=lambda record: record.finished_at)).drives
    return {name for case in cases if case.outcome in ("clear", "purge") for name in case.seen.device.names}
