from types import SimpleNamespace

import pytest

from ecoaccel.hardware.monitor import Sample
from ecoaccel.stress.bandwidth import measure_bandwidth
from ecoaccel.stress.engine import EngineError
from ecoaccel.stress.numpy_engine import NumpyEngine


@pytest.mark.parametrize(("seconds", "complaint"), [(0, "stood still"), (2**64 - 1, "faster than the host")])
def test_one_impossible_time_voids_the_measurement(seconds, complaint):
    class Faulty(NumpyEngine):
        calls = 0

        def seconds_between(self, start, end):
            self.calls += 1
            return seconds if self.calls == 20 else super().seconds_between(start, end)

    with pytest.raises(EngineError, match=complaint):
        measure_bandwidth(Faulty(8 << 20), SimpleNamespace(sample=Sample))
