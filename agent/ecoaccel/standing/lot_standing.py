"""Where a lot stands, as every page, export and paper reads it."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from typing import TypeVar

from ecoaccel.policy import Policy
from ecoaccel.standing.cases import CardCase, Case, DriveCase
from ecoaccel.standing.events import Audit, Decided, Ended, Place, Requirement, Seen
from ecoaccel.standing.questions import Question
from ecoaccel.standing.sample import Rechecks, Sample, sample_of
from ecoaccel.standing.servers import ServerStanding

T = TypeVar("T")


@dataclass(frozen=True)
class LotStanding:
    """A lot's servers, and each of its devices once. `credited` are the cards whose carbon is this lot's.

    `audits` are all those of the lot that count, the superseded too, and `uncounted` bring only bad news. `answered`
    are its questions that a person has settled, each with the answer. `unseen` came to an end without an audit,
    and `seen_elsewhere` were among them as destroyed until another lot found them.
    """

    servers: dict[int, ServerStanding]
    drives: list[DriveCase]
    cards: list[CardCase]
    credited: list[Seen]
    decisions: list[Decided]
    audits: list[Audit]
    answered: list[tuple[Question, bool]]
    uncounted: list[Audit]
    unseen: dict[str, Ended]
    seen_elsewhere: set[str]
    requirement: Requirement
    policy: Policy

    def with_servers_from(self, fresh: "LotStanding", numbers: Container[int | None]) -> "LotStanding":
        """With these machines and their devices as `fresh` has them. None may share a device with any other."""

        def spliced(old: Iterable[T], new: Iterable[T], server_of: Callable[[T], int | None]) -> list[T]:
            kept = [each for each in old if server_of(each) not in numbers]
            return kept + [each for each in new if server_of(each) in numbers]

        def asked_of(answer: tuple[Question, bool]) -> int | None:
            return answer[0].own_audit.machine

        return dataclasses.replace(
            self,
            requirement=fresh.requirement,
            servers=dict(spliced(self.servers.items(), fresh.servers.items(), lambda pair: pair[0])),
            drives=spliced(self.drives, fresh.drives, lambda case: case.machine),
            cards=spliced(self.cards, fresh.cards, lambda case: case.machine),
            credited=spliced(self.credited, fresh.credited, lambda seen: seen.audit.machine),
            decisions=spliced(self.decisions, fresh.decisions, lambda decided: decided.audit.machine),
            audits=spliced(self.audits, fresh.audits, lambda audit: audit.machine),
            uncounted=spliced(self.uncounted, fresh.uncounted, lambda audit: audit.machine),
            answered=spliced(self.answered, fresh.answered, asked_of),
        )

    @functools.cached_property
    def cases(self) -> dict[Place, Case]:
        """By each sighting of its device."""
        return {**self._drives_at, **self._cards_at}

    @functools.cached_property
    def _drives_at(self) -> dict[Place, DriveCase]:
        return {seen.place: case for case in self.drives for seen in case.sightings}

    @functools.cached_property
    def _cards_at(self) -> dict[Place, CardCase]:
        return {seen.place: case for case in self.cards for seen in case.sightings}

    @functools.cached_property
    def audits_of_server(self) -> dict[int | None, list[Audit]]:
        """In time order. Loose devices have none."""
        found: dict[int | None, list[Audit]] = {}
        for audit in (audit for audit in self.audits if audit.server is not None):
            found.setdefault(audit.server, []).append(audit)
        return found

    @functools.cached_property
    def objected_to(self) -> set[int]:
        """The audits that a person has rejected, or on one of whose drives they found data."""
        return {each.audit.id for each in self.decisions if each.action in ("rejected", "recheck_failed")}

    @functools.cached_property
    def validations(self) -> dict[int, str]:
        """Whether each audit was last accepted or rejected."""
        return {each.audit.id: each.action for each in self._as_signed if each.action in ("accepted", "rejected")}

    @functools.cached_property
    def unplugged(self) -> set[int]:
        return {each.audit.id for each in self.decisions if each.action == "power_removed"}

    @functools.cached_property
    def rechecks(self) -> Rechecks:
        rechecks = Rechecks(self.policy)
        for decided in self._as_signed:
            rechecks.take(decided)
        return rechecks

    @functools.cached_property
    def sample(self) -> Sample:
        return sample_of(self.drives, self.rechecks)

    @functools.cached_property
    def to_validate(self) -> dict[int | None, list[Audit]]:
        """By server: its latest audit, and then the others whose erases still stand. Loose devices have no server."""
        found = {number: [server.latest] for number, server in self.servers.items() if server.latest}
        by_server: dict[int | None, list[Audit]] = defaultdict(list, found.items())
        listed = {audit for audits in found.values() for audit in audits}
        for case in (case for case in self.drives if case.seen.device.level and case.seen.audit.counts):
            if (audit := case.seen.audit) not in listed:
                listed.add(audit)
                by_server[case.server if audit.summary.is_loose else audit.server].append(audit)
        return dict(by_server)

    @functools.cached_property
    def loose(self) -> list[Case]:
        """The devices that no server answers for."""
        return [case for case in (*self.drives, *self.cards) if case.server is None]

    def finished_before_the_cut(self, server: int) -> list[Seen]:
        """The drives that a run which never ended had erased, if nothing has been said against that since."""
        unfinished = self.servers[server].unfinished if server in self.servers else None
        sightings = [Seen(unfinished, each) for each in unfinished.summary.sightings] if unfinished else []
        cases = ((seen, self.drive_at(seen.place)) for seen in sightings if seen.device.level)
        return [seen for seen, case in cases if case and case.fate == "reused" and case.seen.place == seen.place]

    @functools.cached_property
    def _as_signed(self) -> list[Decided]:
        return sorted(self.decisions, key=lambda each: each.moment.sequence)

    def drive_at(self, place: Place) -> DriveCase | None:
        return self._drives_at.get(place)

    def card_at(self, place: Place) -> CardCase | None:
        return self._cards_at.get(place)

    @property
    def questions(self) -> list[Question]:
        """Each once, though it may hold several servers or devices open."""
        asked = [question for case in (*self.drives, *self.cards) for question in case.questions]
        asked += [issue.question for server in self.servers.values() for issue in server.issues if issue.question]
        return list({question.key: question for question in asked}.values())
