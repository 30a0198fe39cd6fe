"""How fast a card reads its own memory, and moves data to and from the host. What is moved is checked."""

import time
from collections.abc import Callable

import numpy as np

from ecoaccel.hardware.monitor import Monitor
from ecoaccel.record.accelerator import Bandwidth
from ecoaccel.stress.engine import SCATTER, WORD_BYTES, Engine, EngineError, Pattern, check_timer

_PATTERN = Pattern("address-dependent", SCATTER, 0)
_HOST_BYTES = 32 << 20
# The best round counts, as cards that share an uplink get in each other's way.
_ROUNDS = 8
_READS_A_ROUND = 4


def measure_bandwidth(engine: Engine, monitor: Monitor) -> Bandwidth:
    # Far larger than any cache, where the card has the room.
    size = min(engine.largest_block_bytes, 1 << (engine.free_bytes() // 2).bit_length() - 1)
    buffer = engine.allocate(size // WORD_BYTES)
    engine.fill(buffer, _PATTERN, 0)
    memory = _best_rate(engine, size, lambda: engine.check(buffer, _PATTERN, 0), _READS_A_ROUND)
    tally = engine.take_tally()
    if tally.compared != _ROUNDS * _READS_A_ROUND * buffer.size:
        raise EngineError("the device did not read all that it was given")

    host = engine.host_words(min(size, _HOST_BYTES) // WORD_BYTES)
    sent = _PATTERN.inverse("sent").words(0, host.size)
    host[:] = sent
    to_device = _best_rate(engine, host.nbytes, lambda: engine.upload(buffer, 0, host))
    # An idle link drops to a lower generation, so it is read between transfers.
    link = monitor.sample()
    host[:] = 0
    to_host = _best_rate(engine, host.nbytes, lambda: engine.download_into(buffer, host))
    return Bandwidth(
        memory_gb_per_s=memory,
        to_device_gb_per_s=to_device,
        to_host_gb_per_s=to_host,
        pcie_generation=link.pcie_generation,
        pcie_width=link.pcie_width,
        wrong_in_memory=tally.wrong,
        wrong_in_transfer=int(np.count_nonzero(host != sent)),
    )


def _best_rate(engine: Engine, size: int, move: Callable[[], None], repeats: int = 1) -> float:
    seconds, started = [], time.monotonic()
    for _ in range(_ROUNDS):
        start = engine.mark()
        for _ in range(repeats):
            move()
        seconds.append(engine.seconds_between(start, engine.mark()))
    if not all(taken > 0 for taken in seconds):
        raise EngineError("the device's timer stood still")
    check_timer(sum(seconds), started)
    return round(size * repeats / min(seconds) / 1e9, 2)
