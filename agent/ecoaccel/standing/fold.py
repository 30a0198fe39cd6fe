"""The fold: what a lot's events, and those of its devices in other lots, leave behind them."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from ecoaccel.policy import Policy
from ecoaccel.record.text import serial_key
from ecoaccel.standing.cards import CardStanding
from ecoaccel.standing.drives import DriveRules, DriveStanding, without_erase_elsewhere
from ecoaccel.standing.events import ENDS, Answered, Audit, Decided, Ended, Ending, Event, Requirement, Seen
from ecoaccel.standing.questions import Answers, Question
from ecoaccel.standing.sample import Rechecks
from ecoaccel.standing.servers import Contents, is_sanitized, may_hide_data, server_faults
from ecoaccel.standing.trails import Trail, Trails

_UNSEEN = DriveStanding()


@dataclass
class ServerHistory:
    """A server so far. `drives` have been in no server since, and `present` are still there. `cards` were ever in it.

    `has_erase` is since its last requeue. `question` is whether a better audit did come after the `latest`.
    `unfinished` is the last interim certificate of an audit that has not ended. Its BMC and TPM may be `cleared`.
    """

    latest: Audit | None = None
    unfinished: Audit | None = None
    drives: dict[Trail, None] = field(default_factory=dict)
    present: set[Trail] = field(default_factory=set)
    cards: dict[Trail, None] = field(default_factory=dict)
    cleared: set[str] = field(default_factory=set)
    has_erase: bool = False
    is_erased: bool = False
    rejected: Audit | None = None
    question: Question | None = None
    is_requeued: bool = False
    ending: Ending | None = None


class Fold:
    """The state of one lot, which takes its events in time order.

    `audits` are those of the lot that count, and `uncounted` the rest that nobody has disowned. `unseen` are the
    serials that came to an end without an audit, by their keys. Those that were destroyed move to `seen_elsewhere`
    if another lot finds them. `homes` has the server that each drive came from.
    """

    def __init__(self, lot: int, requirement: Requirement, answered: Iterable[Answered], policy: Policy) -> None:
        self.lot, self.requirement, self.policy = lot, requirement, policy
        self.answers = Answers(answered, policy)
        self._rules = DriveRules(lot, requirement.job, self.answers, policy)
        # A count of drives that is set later must not invite another erase.
        self._erase_only = Requirement(replace(requirement.job, expected_drives=None))
        self.trails = Trails(self.answers, policy, self._nothing_rests_on)
        self.servers: dict[int, ServerHistory] = defaultdict(ServerHistory)
        self.drives: dict[Trail, DriveStanding] = {}
        self.homes: dict[Trail, int] = {}
        self.cards: dict[Trail, CardStanding] = defaultdict(CardStanding)
        self.decisions: list[Decided] = []
        self.audits: list[Audit] = []
        self.uncounted: dict[Audit, None] = {}
        self.unseen: dict[str, Ended] = {}
        self.seen_elsewhere: set[str] = set()
        self.rechecks = Rechecks(policy)
        self._serials: dict[str, list[Seen]] | None = None
        self._earlier_rivals: dict[Trail, list[Trail]] = defaultdict(list)

    def take(self, event: Event) -> None:
        if isinstance(event, Audit):
            self._take_audit(event)
        elif isinstance(event, Decided):
            self._take_decision(event)
        elif isinstance(event, Ended):
            self._take_end(event)
        else:
            server = self.servers[event.server]
            server.has_erase, server.is_erased, server.is_requeued = False, False, True

    def contents(self, server: ServerHistory, latest: Audit) -> Contents:
        states = ((trail, self.drives[trail]) for trail in server.drives)
        drives = [state for trail, state in states if trail in server.present or state.ending or state.is_loose]
        cards = (self.cards[trail] for trail in server.cards)
        given_up = (card.basis[self.lot] for card in cards if card.failures_in(self.lot) or self.lot in card.endings)
        taken_out = [
            seen.device for seen in given_up if seen.audit is not latest and seen.audit.is_of_server_of(latest)
        ]
        return Contents(drives, taken_out, self.unseen)

    def _take_audit(self, audit: Audit) -> None:
        self._serials = None
        known_doubts = len(self.trails.doubts)
        followed = self.trails.follow(audit)
        for doubt in self.trails.doubts[known_doubts:]:
            self._earlier_rivals[doubt.later].append(doubt.earlier)
        drives = [(seen, trail) for seen, trail in followed if seen.device.kind == "drive"]
        if self.unseen and audit.lot == self.lot and audit.counts:
            self._take_back_ends(followed)
        elif self.unseen and audit.counts:
            self._doubt_destructions(followed)
        for seen, trail in followed:
            if seen.device.kind == "card":
                self.cards[trail].take_sighting(seen, self.answers, self.policy)
                if audit.lot == self.lot and audit.counts and audit.server is not None:
                    self.servers[audit.server].cards[trail] = None
        for seen, trail in drives:
            self._set(trail, self._rules.after_sighting(self.drives.get(trail, _UNSEEN), seen))
            # The person who weighs another lot's erase can weigh whether it is the same drive too.
            for rival in self._rivals_here(trail) if audit.lot != self.lot else ():
                self._set(rival, self._rules.after_erase_elsewhere(self.drives[rival], seen))
        if audit.lot == self.lot and audit.counts:
            self.audits.append(audit)
        elif audit.lot == self.lot:
            self.uncounted[audit] = None
        if audit.lot == self.lot and audit.server is not None:
            self._take_servers_audit(self.servers[audit.server], audit, drives)
        elif audit.lot == self.lot and audit.counts:
            for home in {self.homes[trail] for _, trail in drives if trail in self.homes}:
                self._mark_if_erased(self.servers[home])

    def _take_servers_audit(self, server: ServerHistory, audit: Audit, drives: list[tuple[Seen, Trail]]) -> None:
        # An erase that is begun ends the mark. A revoked key's word that it succeeded is not believed at all.
        if any(seen.device.was_written and (audit.counts or not seen.device.level) for seen, _ in drives):
            server.is_erased = False
        if not audit.counts:
            return
        found = {trail for _, trail in drives}
        if audit.summary.is_interim:
            has_ended = server.latest and server.latest.summary.started_at == audit.summary.started_at
            server.unfinished, server.ending, server.present = (
                None if has_ended else audit,
                None,
                server.present | found,
            )
            return
        server.is_requeued, server.ending = False, None
        if not audit.summary.is_partial:
            server.unfinished = None
        # An audit of named drives adds to the latest whole one, and does not replace it.
        only_adds = audit.summary.is_partial and server.latest and not server.latest.summary.is_partial
        if not only_adds and self._supersedes(audit, server):
            server.latest = audit
            if not audit.summary.is_partial:
                self._forget_raid_volumes(server, audit, drives)
                server.present = set()
        server.present |= found
        server.cleared -= audit.summary.clearings.keys()
        server.cleared |= {part for part, is_done in audit.summary.clearings.items() if is_done}
        server.has_erase |= any(seen.device.level for seen, _ in drives)
        self._mark_if_erased(server)

    def _supersedes(self, audit: Audit, server: ServerHistory) -> bool:
        """An audit that lacks a fault of the latest is good news, and must surely have come later."""
        latest, server.question = server.latest, None
        if not latest or {f.code for f in latest.summary.faults} <= {f.code for f in audit.summary.faults}:
            return True
        is_later = self.answers.came_after(audit, latest)
        if is_later is None:
            server.question = Question("order", latest, audit)
        return bool(is_later)

    def _take_decision(self, decided: Decided) -> None:
        audit = decided.audit
        if decided.action == "failure_lifted" and decided.device:
            trail = self.trails.at[(tested := Seen(audit, decided.device)).place]
            before = [seen.place for seen in trail.sightings].index(tested.place)
            self.cards[trail].take_lift(decided, tested, trail.sightings[:before])
        if decided.action in ENDS and decided.device and decided.device.kind == "card":
            card = self.cards[self.trails.at[Seen(audit, decided.device).place]]
            card.endings[audit.lot] = Ending(decided.action, decided.moment)
        elif decided.action in (*ENDS, "rejected", "recheck_failed"):
            for drive in decided.drives:
                self._take_decision_on_drive(decided, Seen(audit, drive))
        if audit.lot != self.lot:
            return
        self.decisions.append(decided)
        self.rechecks.take(decided)
        if decided.action == "disowned":
            self.uncounted.pop(audit, None)
        if audit.server is not None:
            server = self.servers[audit.server]
            if decided.action in ("accepted", "rejected") and not decided.drives and audit is server.latest:
                server.rejected = audit if decided.action == "rejected" else None
            self._mark_if_erased(server)

    def _take_end(self, ended: Ended) -> None:
        """A stick may have come home since, with an audit from before the person's word."""
        if ended.server is not None:
            if not (ended.end == "never_received" and self.servers[ended.server].latest):
                self.servers[ended.server].ending = ended.ending
            return
        key = serial_key(ended.asset.serial)
        found = self._by_serial().get(key, [])
        if not found:
            self.unseen[key] = ended
            for server in self.servers.values():
                self._mark_if_erased(server)
        elif len(found) == 1 and ended.end != "never_received":
            self._take_decision(Decided(ended.end, ended.moment, *found[0]))

    def _by_serial(self) -> dict[str, list[Seen]]:
        """Each device that has a case in this lot. It is kept until the next audit, as ends come many at a time."""
        if self._serials is None:
            self._serials = defaultdict(list)
            drives = (state.last for state in self.drives.values() if state.last)
            for seen in (*drives, *(card.basis[self.lot] for card in self.cards.values() if self.lot in card.basis)):
                for key in seen.device.serial_keys:
                    self._serials[key].append(seen)
        return self._serials

    def _take_back_ends(self, followed: list[tuple[Seen, Trail]]) -> None:
        """A device that is seen has come to no end. If it was said to be destroyed, that raises the alarm."""
        for seen, trail in followed:
            for key in seen.device.serial_keys & self.unseen.keys():
                if (ended := self.unseen.pop(key)).end == "destroyed" and seen.device.kind == "drive":
                    self._set(trail, dataclasses.replace(self.drives.get(trail, _UNSEEN), ending=ended.ending))
                elif ended.end == "destroyed":
                    self.cards[trail].endings[self.lot] = ended.ending

    def _doubt_destructions(self, followed: list[tuple[Seen, Trail]]) -> None:
        """A serial alone does not show that another lot's device is this one, so none of its good news is taken."""
        keys = {key for seen, _ in followed for key in seen.device.serial_keys}
        for key in keys & self.unseen.keys():
            if self.unseen[key].end == "destroyed":
                del self.unseen[key]
                self.seen_elsewhere.add(key)

    def _take_decision_on_drive(self, decided: Decided, seen: Seen) -> None:
        trail = self.trails.at[seen.place]
        state = self._rules.after_decision(self.drives.get(trail, _UNSEEN), decided, seen)
        self._set(trail, state)
        if trail in self.homes and state.was_objected_to and not (state.is_destroyed or state.is_loose):
            self.servers[self.homes[trail]].is_erased = False
        if seen.audit.lot != self.lot and decided.action != "destroyed":
            for rival in self._rivals_here(trail):
                self._set(rival, without_erase_elsewhere(self.drives[rival], seen))

    def _rivals_here(self, trail: Trail) -> list[Trail]:
        """This lot's drives that it may be."""
        return [rival for rival in self._earlier_rivals.get(trail, ()) if self.drives.get(rival, _UNSEEN).last]

    def _set(self, trail: Trail, state: DriveStanding) -> None:
        """A drive belongs to the server that it was last seen in, though a station has had it since."""
        self.drives[trail] = state
        if state.is_loose:
            return
        if trail in self.homes:
            del self.servers[self.homes.pop(trail)].drives[trail]
        if state.last and state.last.audit.server is not None:
            self.homes[trail] = state.last.audit.server
            self.servers[state.last.audit.server].drives[trail] = None

    def _forget_raid_volumes(self, server: ServerHistory, audit: Audit, drives: list[tuple[Seen, Trail]]) -> None:
        """A volume gives way to drives that appear in its place, and that are large enough to have held it."""
        found = {trail for _, trail in drives}
        gone = [each for each in server.drives if each not in found and not self.drives[each].is_destroyed]
        volumes = [trail for trail in gone if trail.last.device.is_raid_volume]
        for volume in volumes:
            controller = volume.last.device.controller
            # A controller that was taken out or reflashed leaves its drives to any other.
            is_still_there = controller in audit.summary.raid_controllers
            uncovered = sum(
                seen.device.capacity_bytes
                for seen, trail in drives
                if (seen.device.controller == controller or not is_still_there) and not _was_beside(trail, volume)
            )
            held = sum(each.last.device.capacity_bytes for each in volumes if each.last.device.controller == controller)
            if uncovered and uncovered >= held:
                self._set(volume, _UNSEEN)

    def _mark_if_erased(self, server: ServerHistory) -> None:
        """The mark outlasts data that is found later, which may be the next owner's."""
        if server.latest and server.has_erase and not (server.is_erased or server.unfinished):
            contents = self.contents(server, server.latest)
            may_hide = any(map(may_hide_data, server_faults(server.latest, contents, self._erase_only)))
            server.is_erased = not may_hide and all(
                is_sanitized(each, self.requirement.job) for each in contents.drives
            )

    def _nothing_rests_on(self, trail: Trail, seen: Seen) -> bool:
        """Whether the two would stand as well as one device as they would as two."""
        if seen.device.kind == "card":
            # A card that did not answer, and was not failed for it, is only a place that awaits its card.
            return not (trail.last.device.names or self.cards[trail].failures)
        state = self.drives.get(trail, _UNSEEN)
        if not state.basis or state.ending or state.open_findings(self.requirement.job):
            return False
        # An erase must not be lent to what may be another drive.
        return bool(seen.device.level) or not state.has_erase


def _was_beside(drive: Trail, volume: Trail) -> bool:
    """Whether the host could reach both at once, so that the drive was no part of the volume."""
    return any(seen.audit is volume.last.audit and not seen.device.is_raid_member for seen in drive.sightings)
