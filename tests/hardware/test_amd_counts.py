"""amdgpu's error counts, from a folder of files."""

import errno
import os
from pathlib import Path

import pytest

from ecoaccel.hardware.pci import AMD, PciFunction
from ecoaccel.hardware.vendors.amd import monitor

CLEAN = "ue: 0\nce: 0\n"


@pytest.fixture
def uncorrectable(tmp_path, monkeypatch):
    """A file that holds EINVAL gives that error."""
    read = Path.read_bytes

    def read_or_refuse(path):
        if (content := read(path)) == b"EINVAL":
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        return content

    def run(**files):
        (tmp_path / "ras").mkdir()
        for name, text in files.items():
            (tmp_path / "ras" / name).write_text(text)
        card = PciFunction("0000:03:00.0", AMD, 0x74A1, 0x120000, "amdgpu", None, tmp_path)
        return monitor.AmdMonitor(card).telemetry()["ecc_uncorrectable_volatile"]

    monkeypatch.setattr(Path, "read_bytes", read_or_refuse)
    monkeypatch.setattr(monitor, "smi_readings", lambda _: {})
    return run


@pytest.mark.parametrize("file", ["umc_err_count", "aca_umc"])
def test_deferred_errors_are_uncorrectable(uncorrectable, file):
    assert uncorrectable(**{file: "ue: 1\nce: 7\nde: 2\n"}, gfx_err_count=CLEAN).value == 3


@pytest.mark.parametrize("answer", ["EINVAL", "Query currently inaccessible\n"])
def test_a_failed_query_of_the_memory_is_not_zero_errors(uncorrectable, answer):
    assert uncorrectable(umc_err_count=answer, gfx_err_count=CLEAN).failed


def test_another_block_that_cannot_be_counted_is_left_out(uncorrectable):
    assert uncorrectable(umc_err_count=CLEAN, sdma_err_count="EINVAL").value == 0
