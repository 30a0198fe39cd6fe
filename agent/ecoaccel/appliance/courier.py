"""Keeps every certificate of this boot until something else holds it: the collector first, else a stick."""

import functools
import time
from dataclasses import dataclass

from ecoaccel.appliance.briefing import issuer_on
from ecoaccel.appliance.sticks import find_sticks, with_stick
from ecoaccel.audit.clock import Clock
from ecoaccel.audit.handover import Handover
from ecoaccel.delivery.client import backoff
from ecoaccel.delivery.stick import read_stick, write_to_stick
from ecoaccel.errors import EcoAccelError

# A stick that refused is left alone for a while, unless another is plugged in.
_STICK_PAUSE_S = 30
# A collector that missed one request gets a few more before the stick is used.
_UPLOADS_BEFORE_STICK = 3


@dataclass
class _Parcel:
    handover: Handover
    stick_lot: str | None
    uploads: int = 0
    stick_failure: str | None = None

    @property
    def is_safe(self) -> bool:
        """A copy that will not verify is kept, but is enough only where there was neither collector nor key."""
        handover = self.handover
        is_best_possible = not (handover.collector or handover.issuer)
        return bool(handover.receipt or (handover.saved_as and (is_best_possible or handover.will_verify)))


class Courier:
    def __init__(self) -> None:
        self._parcels: list[_Parcel] = []
        self._sticks_tried: list[tuple[str, str]] = []
        self.hurry()

    @property
    def is_done(self) -> bool:
        return all(parcel.is_safe for parcel in self._parcels)

    def take(self, handover: Handover, stick_lot: str | None) -> None:
        self._parcels.append(_Parcel(handover, stick_lot))
        self.hurry()

    def set_clock(self, clock: Clock) -> None:
        for parcel in self._parcels:
            if not parcel.is_safe:
                parcel.handover.set_clock(clock)
        self.hurry()

    def hurry(self) -> None:
        self._waits, self._upload_due, self._stick_due = backoff(), 0.0, 0.0

    def save_now(self) -> None:
        """The system is going down, and may not wait for a collector that is slow."""
        waiting = [parcel for parcel in self._parcels if not parcel.is_safe]
        for parcel in waiting:
            _leave_on_a_stick(parcel, find_sticks())
        for parcel in (parcel for parcel in waiting if not parcel.is_safe):
            parcel.handover.upload()

    def try_what_is_due(self) -> None:
        waiting = [parcel for parcel in self._parcels if not parcel.is_safe]
        if waiting and time.monotonic() >= self._upload_due:
            for parcel in waiting:
                parcel.handover.upload()
                parcel.uploads += 1
            self._upload_due = time.monotonic() + next(self._waits)
        homeless = [
            parcel
            for parcel in waiting
            if not parcel.is_safe and (not parcel.handover.collector or parcel.uploads >= _UPLOADS_BEFORE_STICK)
        ]
        sticks = find_sticks() if homeless else []
        if sticks != self._sticks_tried or time.monotonic() >= self._stick_due:
            self._sticks_tried, self._stick_due = sticks, time.monotonic() + _STICK_PAUSE_S
            for parcel in homeless:
                _leave_on_a_stick(parcel, sticks)

    def status(self) -> str:
        if not self._parcels:
            return ""
        parcel = next((parcel for parcel in self._parcels if not parcel.is_safe), self._parcels[-1])
        handover = parcel.handover
        if handover.receipt and handover.collector:
            return f"DELIVERED: {handover.collector.url} gave a receipt."
        if parcel.is_safe:
            return f"DELIVERED to the stick, which may now be taken out: {handover.saved_as}"
        causes = " ".join(filter(None, (parcel.stick_failure, *handover.failures)))
        if handover.saved_as:
            return f"ON THE STICK, but not under a valid key, so it will not verify. Still trying. {causes}"
        return f"NOT DELIVERED; still trying. {causes or 'No stick is plugged in.'}"


def _leave_on_a_stick(parcel: _Parcel, sticks: list[tuple[str, str]]) -> None:
    handover, parcel.stick_failure = parcel.handover, None
    for stick in sticks:
        try:
            if not handover.will_verify and (issuer := issuer_on(with_stick(stick, False, read_stick))):
                handover.adopt(issuer)
            if not handover.saved_as:
                write = functools.partial(
                    write_to_stick,
                    certificate=handover.certificate(),
                    lot=parcel.stick_lot,
                    will_verify=handover.will_verify,
                )
                handover.saved_as = with_stick(stick, True, write)
        except EcoAccelError as error:
            parcel.stick_failure = str(error)
        else:
            parcel.stick_failure = None
            if parcel.is_safe:
                return
