"""Checks on a real NVIDIA card. They load it and overwrite its free memory, and change none of its settings."""

import json
import shutil

import numpy as np
import pytest

from ecoaccel.evidence.reports.nvidia_smi import cards_from
from ecoaccel.process.workers import Ended, Task, Workers
from ecoaccel.record.text import pci_address
from ecoaccel.sanitize.gpu_memory import overwrite_memory
from ecoaccel.stress.cupy_engine import CupyEngine
from ecoaccel.stress.gemm import GemmTest
from tests.support.cli import audit, ecoaccel, run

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


@pytest.fixture(scope="module")
def address():
    return pci_address(run("nvidia-smi", "--query-gpu=pci.bus_id", "--format=csv,noheader").split()[0])


def in_worker(work):
    """CUDA does not survive a fork, so this process never starts it."""
    with Workers([Task(lambda send: send(work()), 300)]) as workers:
        *results, ended = (message for _, message in workers.messages())
    assert ended == Ended("finished")
    return results[0]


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


class PlantsAMemoryError(CupyEngine):
    def fill(self, buffer, pattern, first_address):
        super().fill(buffer, pattern, first_address)
        # The sixth gibibyte, so that addresses beyond 32 bits are covered.
        if pattern.name == "complement" and first_address == 5 << 27:
            self.upload(buffer, 12345, self.download(buffer, 12345, 1) ^ np.uint64(1 << 40))


class PlantsAWrongProduct(CupyEngine):
    comparisons = 0

    def compare(self, first, second):
        self.comparisons += 1
        if self.comparisons == 4:
            self.upload(first, 999, self.download(first, 999, 1) ^ np.uint64(1))
        super().compare(first, second)


def test_a_planted_memory_error_is_found(address):
    assert in_worker(lambda: overwrite_memory(PlantsAMemoryError(address, None, 0), 1, print)).wrong_words == 1


def test_a_planted_wrong_product_is_found(address):
    gemm = in_worker(lambda: GemmTest(PlantsAWrongProduct(address, None, 0), 1).run(0.5, print))
    assert (gemm.repeat_wrong, gemm.known_answer_wrong, gemm.spot_check_wrong) == (1, 0, 0)
