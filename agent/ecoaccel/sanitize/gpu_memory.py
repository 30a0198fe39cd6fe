"""Overwrites all the memory that a card will hand out, and reads it back on the card."""

import time
from collections.abc import Callable

from ecoaccel.record.accelerator import MemoryOverwrite
from ecoaccel.stress.engine import WORD_BYTES, Buffer, Engine, EngineError, Pattern

_LARGEST_BLOCK_BYTES = 1 << 30
# Odd, so that no two addresses share a word.
_MULTIPLIER = 0x9E3779B97F4A7C15
_ALL_ONES = 2**64 - 1

UNTOUCHED = (
    "memory reserved by the driver and firmware",
    "retired pages and remapped rows",
    "on-chip SRAM",
    "InfoROM, VBIOS and other flash",
)


def overwrite_memory(engine: Engine, seed: int, progress: Callable[[float], None]) -> MemoryOverwrite:
    started = time.monotonic()
    patterns = (
        Pattern("address-dependent", _MULTIPLIER, seed),
        Pattern("complement", _MULTIPLIER, seed ^ _ALL_ONES),
        Pattern("zeros", 0, 0),
    )
    # All blocks are held at once: the driver clears memory that is freed, and may hand it out again.
    blocks = _take_all_memory(engine)
    if not blocks:
        raise EngineError("none of the card's memory could be allocated")
    _prove_check(engine, blocks[-1][1], patterns[0])
    words = sum(buffer.size for _, buffer in blocks)
    wrong = 0
    for done, pattern in enumerate(patterns, 1):
        try:
            wrong += _one_pass(engine, blocks, pattern)
        except Exception:
            if not wrong:
                raise
            # Bad memory can bring the engine down. What it found before that still stands.
            words = 0
            break
        progress(done / len(patterns))
    return MemoryOverwrite(
        engine=engine.name,
        seed=seed,
        patterns=tuple(pattern.name for pattern in patterns),
        bytes_verified=words * WORD_BYTES,
        bytes_total=engine.capacity_bytes,
        wrong_words=wrong,
        seconds=round(time.monotonic() - started, 3),
        untouched=UNTOUCHED,
    )


def _one_pass(engine: Engine, blocks: list[tuple[int, Buffer]], pattern: Pattern) -> int:
    # Everything is written before anything is read, so that the cache cannot answer.
    for address, buffer in blocks:
        engine.fill(buffer, pattern, address)
    for address, buffer in blocks:
        engine.check(buffer, pattern, address)
    tally = engine.take_tally()
    if tally.compared != sum(buffer.size for _, buffer in blocks):
        raise EngineError("the device did not read back all that it was given")
    return tally.wrong


def _take_all_memory(engine: Engine) -> list[tuple[int, Buffer]]:
    """(First address, buffer) for each block, halving the size whenever the device refuses."""
    blocks: list[tuple[int, Buffer]] = []
    address, size = 0, _LARGEST_BLOCK_BYTES
    while size >= engine.smallest_block_bytes:
        # A card that shares the host's memory would never refuse.
        if size > engine.free_bytes() or address * WORD_BYTES + size > engine.capacity_bytes:
            size //= 2
            continue
        try:
            blocks.append((address, engine.allocate(size // WORD_BYTES)))
        except MemoryError:
            size //= 2
        else:
            address += size // WORD_BYTES
    return blocks


def _prove_check(engine: Engine, buffer: Buffer, pattern: Pattern) -> None:
    """A check that misses one planted bit proves nothing by passing."""
    engine.fill(buffer, pattern, 0)
    planted = engine.download(buffer, buffer.size - 1, 1)
    planted[0] = (((buffer.size - 1) * pattern.multiplier & _ALL_ONES) ^ pattern.mask) ^ 1
    engine.upload(buffer, buffer.size - 1, planted)
    engine.check(buffer, pattern, 0)
    if not engine.take_tally().wrong:
        raise EngineError("the device's check missed a planted error")
