"""What an audit tells whoever is watching."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from ecoaccel.process.workers import Send
from ecoaccel.record.base import Verdict

_LEAST_INTERVAL_S = 0.5


@dataclass(frozen=True)
class Progress:
    """`device` is a PCI address or a drive's name. With a `verdict`, it is done, and `stage` says how it went."""

    device: str
    stage: str
    fraction: float = 0.0
    seconds_left: float | None = None
    serial: str | None = None
    verdict: Verdict | None = None


Watcher = Callable[[Progress], None]


def stage_reporter(send: Send, device: str) -> Callable[[str], Callable[[float], None]]:
    """Calling the result announces a stage, and gives the function that reports its progress."""

    def begin(stage: str) -> Callable[[float], None]:
        send(Progress(device, stage))
        started = last_sent = time.monotonic()

        def report(fraction: float) -> None:
            nonlocal last_sent
            if (moment := time.monotonic()) - last_sent >= _LEAST_INTERVAL_S:
                last_sent = moment
                left = (moment - started) * (1 - fraction) / fraction if fraction else None
                send(Progress(device, stage, fraction, left))

        return report

    return begin
