"""The certificates of this boot, kept until something else holds them: the collector first, else a stick."""

import functools
from dataclasses import dataclass
from time import monotonic, sleep

from ecoaccel.appliance.bug_reports import to_collector, to_stick
from ecoaccel.appliance.sticks import find_sticks, with_stick
from ecoaccel.audit.clock import Clock
from ecoaccel.audit.delivery import Delivery
from ecoaccel.delivery.client import backoff
from ecoaccel.delivery.stick import issuer_on, read_files, write_to_stick
from ecoaccel.errors import EcoAccelError

# A stick that refused is left alone for a while, unless another is plugged in.
_STICK_PAUSE_S = 30
# A collector that missed one request gets a few more before the stick is used.
_UPLOADS_BEFORE_STICK = 3
# Slower tries are cut short by the unit's TimeoutStopSec.
_LAST_TRIES, _LAST_PAUSE_S = 28, 10


@dataclass
class _Entry:
    delivery: Delivery
    stick_lot: str | None
    uploads: int = 0
    stick_failure: str | None = None
    bug_report: bytes | None = None
    word_on_the_report: str = ""

    @property
    def is_safe(self) -> bool:
        """A copy that will not verify is kept, but is enough only where there was neither collector nor key."""
        delivery = self.delivery
        is_best_possible = not (delivery.collector or delivery.issuer)
        return bool(delivery.receipt or (delivery.saved_as and (is_best_possible or delivery.will_verify)))


class Outbox:
    """The queue of deliveries, with the time of each one's next try."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._sticks_tried: list[tuple[str, str]] = []
        self.hurry()

    @property
    def is_done(self) -> bool:
        return not self._waiting

    @property
    def _waiting(self) -> list[_Entry]:
        return [entry for entry in self._entries if not entry.is_safe]

    def take(self, delivery: Delivery, stick_lot: str | None = None) -> None:
        self._entries.append(_Entry(delivery, stick_lot))
        self.hurry()

    def release_delivered(self) -> list[Delivery]:
        delivered = [entry.delivery for entry in self._entries if entry.is_safe]
        self._entries = self._waiting
        return delivered

    def add_bug_report(self, report: bytes) -> None:
        """It follows the latest certificate, and nothing waits for it."""
        self._entries[-1].bug_report = report

    def set_clock(self, clock: Clock) -> None:
        for entry in self._waiting:
            entry.delivery.set_clock(clock)
        self.hurry()

    def hurry(self) -> None:
        self._waits, self._upload_due, self._stick_due = backoff(), 0.0, 0.0

    def save_now(self) -> None:
        """The system is going down, so a stick comes first, and a collector that is away gets a few minutes."""
        for _ in range(_LAST_TRIES):
            sticks = find_sticks() if self._waiting else []
            for entry in self._waiting:
                _leave_on_a_stick(entry, sticks)
            for entry in self._waiting:
                entry.delivery.upload()
            if not any(entry.delivery.collector for entry in self._waiting):
                return
            sleep(_LAST_PAUSE_S)

    def try_what_is_due(self) -> None:
        waiting = self._waiting
        if waiting and monotonic() >= self._upload_due:
            for entry in waiting:
                entry.delivery.upload()
                entry.uploads += 1
            self._upload_due = monotonic() + next(self._waits)
        undelivered = [
            entry
            for entry in waiting
            if not entry.is_safe and (not entry.delivery.collector or entry.uploads >= _UPLOADS_BEFORE_STICK)
        ]
        sticks = find_sticks() if undelivered else []
        if sticks != self._sticks_tried or monotonic() >= self._stick_due:
            self._sticks_tried, self._stick_due = sticks, monotonic() + _STICK_PAUSE_S
            for entry in undelivered:
                _leave_on_a_stick(entry, sticks)
        for entry in waiting:
            if (report := entry.bug_report) and entry.is_safe:
                place = to_collector(report, entry.delivery) or to_stick(report)
                entry.word_on_the_report = " A bug report went too." if place else " For a bug report, type doctor."

    def status(self) -> str:
        if not self._entries:
            return ""
        entry = next((entry for entry in self._entries if not entry.is_safe), self._entries[-1])
        delivery = entry.delivery
        if delivery.receipt and delivery.collector:
            return f"DELIVERED: {delivery.collector.url} gave a receipt.{entry.word_on_the_report}"
        if entry.is_safe:
            return f"DELIVERED to the stick, which may now be taken out: {delivery.saved_as}{entry.word_on_the_report}"
        causes = " ".join(filter(None, (entry.stick_failure, *delivery.failures)))
        if delivery.saved_as:
            return f"ON THE STICK, but not under a valid key, so it will not verify. Still trying. {causes}"
        return f"NOT DELIVERED; still trying. {causes or 'No stick is plugged in.'}"


def _leave_on_a_stick(entry: _Entry, sticks: list[tuple[str, str]]) -> None:
    delivery, entry.stick_failure = entry.delivery, None
    for stick in sticks:
        try:
            if not delivery.will_verify and (issuer := issuer_on(with_stick(stick, False, read_files))):
                delivery.adopt(issuer)
            if not delivery.saved_as:
                write = functools.partial(
                    write_to_stick,
                    certificate=delivery.certificate(),
                    lot=entry.stick_lot,
                    will_verify=delivery.will_verify,
                    log_text=delivery.log_text,
                )
                delivery.saved_as = with_stick(stick, True, write)
        except EcoAccelError as error:
            entry.stick_failure = str(error)
        else:
            entry.stick_failure = None
            if entry.is_safe:
                return
