"""The events of the fold, their order in time, and the job that a lot must meet."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ecoaccel.job.assets import Asset
from ecoaccel.job.job import Job
from ecoaccel.policy import Policy
from ecoaccel.record.base import QuestionKind
from ecoaccel.standing.chronology import Moment
from ecoaccel.standing.summary import Sighting, Summary

# A device in an audit: the audit's id, the kind of device, and its position among those.
Place = tuple[int, str, int]
# What a person can say has become of a serial, other than its reuse.
End = Literal["destroyed", "recycled", "returned", "never_received"]
ENDS: tuple[End, ...] = ("destroyed", "recycled", "returned", "never_received")


@dataclass(frozen=True, eq=False)
class Audit:
    """A certificate. One of a loose device has no `server`, and has the `bench` of its station.

    One that does not `count` may be a forger's, for the `cause` given: only its bad news is believed.
    `tpm` names the TPM that its run proved to have.
    """

    id: int
    moment: Moment
    lot: int
    server: int | None
    summary: Summary
    counts: bool = True
    tpm: str | None = None
    is_attested: bool = False
    record_sha256: str = ""
    cause: str | None = None
    bench: int | None = None

    @classmethod
    def made_on(cls, machine: int, number: int, moment: Moment, lot: int, summary: Summary, **more: Any) -> "Audit":
        """An interim certificate is dated just before its run began, so that the whole one always follows it."""
        if summary.is_interim:
            moment = dataclasses.replace(moment, claimed=summary.started_at - 1)
        server, bench = (None, machine) if summary.is_loose else (machine, None)
        return cls(number, moment, lot, server, summary, bench=bench, **more)

    @property
    def machine(self) -> int | None:
        return self.bench if self.server is None else self.server

    def is_of_server_of(self, other: "Audit") -> bool:
        return self.server is not None and self.server == other.server


class Seen(NamedTuple):
    """A device, and the audit that saw it."""

    audit: Audit
    device: Sighting

    @property
    def place(self) -> Place:
        return self.audit.id, self.device.kind, self.device.position


@dataclass(frozen=True)
class Decided:
    """A person's decision on an audit, or on one `device` of it."""

    action: str
    moment: Moment
    audit: Audit
    device: Sighting | None = None

    @property
    def drives(self) -> list[Sighting]:
        devices = [self.device] if self.device else self.audit.summary.sightings
        return [each for each in devices if each.kind == "drive"]


class Ending(NamedTuple):
    """What a person said has become of something, and when they said it."""

    end: End
    moment: Moment


@dataclass(frozen=True)
class Ended:
    """A person's word on a `server` of the lot, or else on a serial that no audit which counts had seen there."""

    end: End
    moment: Moment
    asset: Asset
    server: int | None = None

    @property
    def ending(self) -> Ending:
        return Ending(self.end, self.moment)


@dataclass(frozen=True)
class Answered:
    """A person's answer to a question about two audits, or about a device in each. It has no place in time order."""

    kind: QuestionKind
    about: frozenset[Place | int]
    is_yes: bool
    sequence: int


@dataclass(frozen=True)
class Requeued:
    """A person's word that a server may be erased again. Its sequence is that of the last arrival before it."""

    moment: Moment
    server: int


Event = Audit | Decided | Ended | Requeued


@dataclass(frozen=True)
class Requirement:
    """A lot's job, and the serials that its asset list names, by the key of their server.

    A server with settings of its `own` has another job, which asks the same of its drives. `components` are the
    list's processors, DIMMs, network cards and power supplies, by their keys.
    """

    job: Job = field(default_factory=Job)
    listed: Mapping[str, Sequence[str]] = field(default_factory=dict)
    own: Mapping[int | None, Job] = field(default_factory=dict)
    components: Mapping[str, Asset] = field(default_factory=dict)

    def job_for(self, server: int | None) -> Job:
        return self.own.get(server, self.job)


def in_time_order(events: Iterable[Event], policy: Policy) -> list[Event]:
    """A person acts on all that has arrived, so their word follows it even if a server's clock was ahead."""
    latest_so_far = 0
    timed: list[tuple[int, Event]] = []
    for event in sorted(events, key=lambda event: (event.moment.sequence, isinstance(event, Requeued))):
        at = event.moment.at(policy)
        latest_so_far = max(latest_so_far, at)
        timed.append((at if isinstance(event, Audit) else latest_so_far, event))
    return [event for _, event in sorted(timed, key=lambda pair: pair[0])]
