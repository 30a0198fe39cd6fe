"""Checks on a real NVIDIA card. They load it and overwrite its free memory, and change none of its settings."""

import json
import shutil

import pytest

from ecoaccel.evidence.reports.nvidia_smi import cards_from
from ecoaccel.record.text import pci_address
from ecoaccel.stress.cupy_engine import CupyEngine
from ecoaccel.stress.opencl_devices import gpu_at
from ecoaccel.stress.opencl_engine import OpenclEngine
from tests.support.cli import audit, ecoaccel, run
from tests.support.engine_checks import EngineChecks, planted_memory_error

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="no NVIDIA driver")]

STEADY = (
    *(
        "memory_total_bytes",
        "ecc_enabled",
        "ecc_correctable",
        "ecc_uncorrectable",
        "remap_failure",
        "mig_enabled",
    ),
    *("remapped_rows_uncorrectable", "retired_pages", "power_limit_w", "max_clock_mhz", "pcie_max_width"),
)


def first_card():
    return pci_address(run("nvidia-smi", "--query-gpu=pci.bus_id", "--format=csv,noheader").split()[0])


@pytest.fixture(scope="module")
def address():
    return first_card()


def test_the_whole_audit(address, site, tmp_path):
    _, record = audit("--key", site, "--out", tmp_path)
    card = next(card for card in record["accelerators"] if card["pci_address"] == address)
    assert card["verdict"] == "pass", card["reasons"]
    assert card["gemm"]["seconds"] >= 1.8
    assert len(card["load"]["trace"]["seconds"]) > 10
    assert card["memory_overwrite"]["bytes_verified"] > 0.9 * card["telemetry"]["memory_total_bytes"]["value"]
    assert ecoaccel("verify", *tmp_path.glob("*.pdf"), "--trust", site / "ca.pem").returncode == 0


def test_nvml_agrees_with_nvidia_smi(address):
    ours = {card["pci_address"]: card for card in json.loads(ecoaccel("inventory", "--json").stdout)["accelerators"]}
    for theirs in cards_from(run("nvidia-smi", "-q", "-x"), "nvidia-smi")[0]:
        card = ours[theirs.pci_address]
        assert (card["model"], card["serial"], card["uuid"]) == (theirs.model, theirs.serial, theirs.uuid)
        for name in STEADY:
            slack = 2**20 if name == "memory_total_bytes" else 0
            assert card["telemetry"][name]["value"] == pytest.approx(theirs.reading(name).value, abs=slack), name
        assert card["telemetry"]["temperature_c"]["value"] == pytest.approx(
            theirs.reading("temperature_c").value, abs=10
        )


class TestCupy(EngineChecks):
    def open_engine(self):
        return CupyEngine(first_card(), None, 0)

    def test_memory_beyond_4_gib_is_covered(self):
        assert self.run(lambda engine: planted_memory_error(engine, "complement", from_byte=5 << 30)).wrong_words == 1


class TestOpenclOnTheCard(EngineChecks):
    """NVIDIA's driver has an OpenCL runtime too, so the engine for other makers can meet a real GPU."""

    @pytest.fixture(autouse=True)
    def runtime(self, tmp_path, monkeypatch):
        (tmp_path / "nvidia.icd").write_text("libnvidia-opencl.so.1\n")
        monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))

    def open_engine(self):
        return OpenclEngine(gpu_at(first_card()), 0)
