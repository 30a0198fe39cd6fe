import pytest

from tests.support.oversized import CASES, prepare


@pytest.mark.parametrize("name", CASES)
def test_an_input_past_its_limit_is_refused_under_a_memory_cap(name, tmp_path):
    result = prepare(name, tmp_path)()
    assert (result.returncode, CASES[name][2] in result.stderr) == (2, True), result.stderr[-500:]
