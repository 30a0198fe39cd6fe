"""Checks on a real NVIDIA card. They load it and overwrite its free memory, and change none of its settings."""

import json
import shutil

import pytest
from msgspec import convert
from msgspec.structs import replace

from ecoaccel.assess.server import assess_server
from ecoaccel.evidence.reports.nvidia_smi import reports_in
from ecoaccel.record.accelerator import Accelerator
from ecoaccel.record.reading import measured
from ecoaccel.record.record import Record
from ecoaccel.record.text import pci_address
from ecoaccel.stress.all_reduce import all_reduce
from ecoaccel.stress.engines.cuda import engine as cupy_engine
from ecoaccel.stress.engines.cuda.engine import CupyEngine
from ecoaccel.stress.engines.opencl.devices import gpu_at
from ecoaccel.stress.engines.opencl.engine import OpenclEngine
from ecoaccel.stress.extended.multiprocessors import work_multiprocessors
from tests.support.cli import audit, ecoaccel, run
from tests.support.engine_checks import (
    EngineChecks,
    FormatChecks,
    InversionChecks,
    flip,
    in_worker,
    planted_memory_error,
)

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
    *("unrepairable_memory", "recovery_action", "shutdown_offset_c", "module_id"),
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
    for theirs, _ in next(reports_in(run("nvidia-smi", "-q", "-x"), "nvidia-smi")).cards:
        card = ours[theirs.pci_address]
        assert (card["model"], card["serial"], card["uuid"]) == (theirs.model, theirs.serial, theirs.uuid)
        for name in STEADY:
            slack = 2**20 if name == "memory_total_bytes" else 0
            assert card["telemetry"][name]["value"] == pytest.approx(theirs.reading(name).value, abs=slack), name
        assert card["telemetry"]["temperature_c"]["value"] == pytest.approx(
            theirs.reading("temperature_c").value, abs=10
        )


class TestCupy(EngineChecks, InversionChecks, FormatChecks):
    def open_engine(self):
        return CupyEngine(first_card(), None, 0)

    def test_memory_beyond_4_gib_is_covered(self):
        assert self.run(lambda engine: planted_memory_error(engine, "complement", from_byte=5 << 30)).wrong_words == 1

    @pytest.mark.parametrize("faulty", [(), (3,)])
    def test_every_sm_is_exercised_and_a_planted_fault_is_traced_to_its_own(self, monkeypatch, faulty):
        source, step = cupy_engine.kernel_source, "own = cells[threadIdx.x]"
        assert step in source("multiprocessors.cu")
        if faulty:
            spoilt = f"{step} ^ (unit_id() == {faulty[0]} && round == 9)"
            monkeypatch.setattr(cupy_engine, "kernel_source", lambda *name: source(*name).replace(step, spoilt))
        done = self.run(lambda engine: work_multiprocessors(engine, 0.5, lambda _: None))
        assert (done.exercised, done.faulty) == (done.count, faulty)


@pytest.mark.parametrize("is_planted", [False, True])
def test_a_wrong_sum_in_the_all_reduce_is_found(is_planted):
    listed = run("nvidia-smi", "--query-gpu=pci.bus_id", "--format=csv,noheader").split()
    cards = [Accelerator(pci_address=pci_address(each)) for each in listed]

    def work():
        check = CupyEngine.check
        if is_planted:
            CupyEngine.check = lambda engine, buffer, *rest: (flip(engine, buffer, 5), check(engine, buffer, *rest))
        return all_reduce(cards, {})

    done = in_worker(work)
    if done.reason:
        pytest.skip(done.reason)
    assert len(done.wrong_at) == len(cards) * is_planted


def test_the_full_audit_reaches_the_power_limit_and_would_say_if_it_did_not(address, tmp_path):
    (tmp_path / "job.toml").write_text("[policy]\nfull_seconds = 20\nextended_share = 1\nretention_seconds = 1\n")
    record = convert(audit("--mode", "full", "--job", tmp_path / "job.toml")[1], Record)
    card = next(card for card in record.accelerators if card.pci_address == address)
    assert (card.verdict, card.extended.not_run, len(card.extended.precisions)) == ("pass", {}, 3), card.reasons
    assert card.extended.pulses.highest_w > 1.5 * card.extended.pulses.lowest_w
    # No setting may be changed, so the fault is planted in the limit that the card is held against.
    doubled = measured("power_limit_w", 2 * card.reading("power_limit_w").number, "a test")
    planted = replace(card, telemetry=card.telemetry | {"power_limit_w": doubled})
    judged = assess_server(replace(record, accelerators=(card, planted))).accelerators
    assert [any(each.code.startswith("power_not") for each in card.findings) for card in judged] == [False, True]


class TestOpenclOnTheCard(EngineChecks, InversionChecks):
    """NVIDIA's driver has an OpenCL runtime too, so the engine for other makers can meet a real GPU."""

    @pytest.fixture(autouse=True)
    def runtime(self, tmp_path, monkeypatch):
        (tmp_path / "nvidia.icd").write_text("libnvidia-opencl.so.1\n")
        monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))

    def open_engine(self):
        return OpenclEngine(gpu_at(first_card()), 0)
