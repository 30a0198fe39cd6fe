import ml_dtypes
import numpy as np
import pytest

from ecoaccel.hardware.monitor import Sample
from ecoaccel.stress.engine import EngineError
from ecoaccel.stress.gemm import GemmTest
from ecoaccel.stress.numpy_engine import NumpyEngine
from ecoaccel.stress.sampling import summarize


def run(engine):
    return GemmTest(engine, seed=1).run(0.02, lambda _: None)


def faulty(spoil):
    """An engine that passes its nth product, as numbers, through `spoil`."""

    class Faulty(NumpyEngine):
        count = 0

        def multiply(self, left, right, product, size):
            before = product.copy()
            super().multiply(left, right, product, size)
            self.count += 1
            spoil(self.count, product.view(self.dtype), before.view(self.dtype))

    return Faulty(8 << 20)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_sound_engine_gives_no_wrong_result(dtype):
    engine = NumpyEngine(32 << 20)
    engine.dtype = np.dtype(dtype)
    gemm = run(engine)
    assert (gemm.size, gemm.known_answer_wrong, gemm.spot_check_wrong, gemm.repeat_wrong) == (1024, 0, 0, 0)
    assert gemm.repeat_words == gemm.products * 1024 * 1024 // 4
    assert gemm.tflops == pytest.approx(gemm.products * 2 * 1024**3 / gemm.seconds / 1e12, rel=0.01)


@pytest.mark.parametrize("value", [300, np.nan])
def test_the_same_wrong_answer_every_time_is_caught_by_the_host(value):
    gemm = run(faulty(lambda _, product, __: product.put(-1, value)))
    assert (gemm.known_answer_wrong, gemm.repeat_wrong) == (1, 0)


def test_a_fault_that_spares_integers_is_caught_by_the_spot_check():
    gemm = run(faulty(lambda _, product, __: np.trunc(product, out=product)))
    assert gemm.known_answer_wrong == 0 < gemm.spot_check_wrong


def test_one_nan_in_one_repeat_is_caught():
    assert run(faulty(lambda n, product, _: n == 5 and product.put(9, np.nan))).repeat_wrong == 1


@pytest.mark.parametrize("nth", range(4, 12))
def test_a_skipped_product_is_caught(nth):
    engine = faulty(lambda n, product, before: n == nth and np.copyto(product, before))
    test = GemmTest(engine, seed=1)
    while engine.count < nth:
        test.warm_up()
    assert test.wrong_so_far > 1000


def test_a_comparison_that_does_nothing_is_no_pass():
    engine = NumpyEngine(1 << 20)
    engine.compare = lambda *_: None
    with pytest.raises(EngineError, match="found two different matrices equal"):
        run(engine)


def test_the_load_summary():
    samples = [(n / 10, Sample(40 + 0.3 * n, 300 + 10 * (-1) ** n, 1200, 800)) for n in range(30)]
    load = summarize([Sample(clock_mhz=900, voltage_mv=700), Sample(clock_mhz=1500, voltage_mv=850)], samples, "S")
    values = (
        load.clock_retention,
        load.temperature_slope,
        load.power_ripple,
        load.sampling_rate,
        load.voltage_droop,
    )
    assert [reading.value for reading in values] == [0.8, 3, 10, 10, 50]
    assert summarize([Sample()], [(0, Sample())], "S").power_ripple.value is None
