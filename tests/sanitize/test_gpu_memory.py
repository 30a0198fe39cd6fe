import numpy as np
import pytest

from ecoaccel.sanitize.gpu_memory import overwrite_memory
from ecoaccel.stress.engine import EngineError
from ecoaccel.stress.numpy_engine import NumpyEngine

CAPACITY = (1 << 20) + (3 << 12) + 100


def overwrite(engine):
    return overwrite_memory(engine, 12345, lambda _: None)


def test_all_that_can_be_allocated_is_verified_and_left_zero():
    engine, kept = NumpyEngine(CAPACITY), []
    engine.allocate = lambda words: kept.append(NumpyEngine.allocate(engine, words)) or kept[-1]
    done = overwrite(engine)
    assert (done.bytes_verified, done.bytes_total, done.wrong_words) == (CAPACITY - 100, CAPACITY, 0)
    assert len(kept) == 3
    assert not any(block.any() for block in kept)


@pytest.mark.parametrize("stuck_at", [0, 1])
@pytest.mark.parametrize("bit", [0, 31, 63])
def test_a_stuck_bit_is_found(bit, stuck_at):
    class Stuck(NumpyEngine):
        def fill(self, buffer, pattern, first_address):
            super().fill(buffer, pattern, first_address)
            if first_address == 0:
                buffer[77] = int(buffer[77]) & ~(1 << bit) | stuck_at << bit

    assert overwrite(Stuck(CAPACITY)).wrong_words == 1 + stuck_at


def test_two_addresses_that_share_a_cell_are_found():
    engine, cells = NumpyEngine(CAPACITY), np.zeros(CAPACITY // 8, np.uint64)
    engine.allocate = lambda words: cells[:words]
    assert overwrite(engine).wrong_words > 0


@pytest.mark.parametrize("broken", ["allocate", "check"])
def test_a_test_that_did_no_work_is_an_error(broken):
    def refuse(*_):
        if broken == "allocate":
            raise MemoryError

    engine = NumpyEngine(CAPACITY)
    setattr(engine, broken, refuse)
    with pytest.raises(EngineError):
        overwrite(engine)


def test_errors_found_before_the_engine_breaks_down_are_kept():
    class Dying(NumpyEngine):
        def fill(self, buffer, pattern, first_address):
            if pattern.name == "complement":
                raise RuntimeError
            super().fill(buffer, pattern, first_address)
            buffer[0] = 0

    done = overwrite(Dying(CAPACITY))
    assert (done.wrong_words, done.bytes_verified) == (3, 0)
