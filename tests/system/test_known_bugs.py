"""States that broke other GPU tools."""

import os
import signal
import time

import pytest

from ecoaccel.process.workers import Task, Workers
from tests.support.cli import audit
from tests.support.standin_server import POLICY

pytestmark = pytest.mark.system


@pytest.fixture
def job(tmp_path):
    path = tmp_path / "job.toml"
    path.write_text(f"expected_drives = 0\n{POLICY}quick_seconds = 0.1\n")
    return path


def test_a_card_that_left_the_bus_is_never_handed_to_the_library(server, job):
    # https://github.com/XuehaiPan/nvitop/issues/139
    server.add_nvidia(1, {"Handle": "segfault"}, gone=True)
    server.add_nvidia(2)
    lost, other = audit("--job", job, **server.options())[1]["accelerators"]
    assert ([problem["kind"] for problem in lost["problems"]], lost["verdict"]) == (["lost"], "fail")
    assert other["verdict"] == "pass"


def test_a_worker_that_cannot_be_killed_is_left_behind(monkeypatch):
    # https://github.com/leptonai/gpud/pull/117
    kill, stuck = os.kill, []
    # As in uninterruptible sleep, the signal does nothing.
    monkeypatch.setattr(os, "kill", lambda pid, _: stuck.append(pid))
    try:
        with Workers([Task(lambda _: time.sleep(120), 0.2)]) as workers:
            ((_, ended),) = workers.messages()
        assert (ended.how, os.waitpid(stuck[0], os.WNOHANG)) == ("timed_out", (0, 0))
    finally:
        for pid in stuck:
            kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def test_a_mig_card_is_only_read_its_worker_ends_by_itself_and_the_others_are_tested(server, job):
    # https://github.com/NVIDIA/dcgm-exporter/issues/84 and https://github.com/NVIDIA/DCGM/issues/70
    server.add_nvidia(1, {"MigMode": 1, "RemappedRows": None})
    server.add_nvidia(2)
    split, whole = audit("--job", job, **server.options())[1]["accelerators"]
    assert ([problem["kind"] for problem in split["problems"]], split["gemm"]) == (["skipped"], None)
    assert split["telemetry_after"]["ecc_correctable"]["value"] == 12
    assert (split["verdict"], whole["verdict"]) == ("incomplete", "pass")


def test_memory_that_is_called_free_and_then_refused_is_no_pass(server, job):
    # https://github.com/NVIDIA/DCGM/issues/284
    server.add_nvidia(1, {"CudaGives": 0})
    server.add_nvidia(2, {"CudaGives": 20 << 20})
    cards = audit("--job", job, **server.options())[1]["accelerators"]
    assert [(card["verdict"], card["memory_verdict"]) for card in cards] == [("incomplete", "incomplete")] * 2
    assert "of the memory could be tested" in " ".join(cards[1]["reasons"])


def test_a_blas_that_does_no_work_is_no_pass(server, job):
    # https://github.com/wilicc/gpu-burn/issues/14
    server.add_nvidia(1, {"BlasError": "CUBLAS_STATUS_NOT_INITIALIZED"})
    server.add_nvidia(2, {"BlasIdle": 1})
    refused, idle = audit("--job", job, **server.options())[1]["accelerators"]
    assert (refused["verdict"], "CUBLAS_STATUS_NOT_INITIALIZED" in refused["reasons"][0]) == ("incomplete", True)
    assert (idle["verdict"], "wrong results" in idle["reasons"][0]) == ("fail", True)


def test_a_library_of_another_version_than_the_driver_still_gives_a_record(server, job):
    # https://github.com/wookayin/gpustat/issues/147
    server.add_nvidia(1)
    options = server.options()
    options["env"]["STANDIN_NVML_INIT"] = "18"
    code, record = audit("--job", job, **options)
    (card,) = record["accelerators"]
    assert (code, card["model"], card["verdict"]) == (1, "A100 SXM4 40GB", "incomplete")
    assert "of the same version" in card["reasons"][0]


def test_calls_and_fields_that_the_driver_lacks_are_absent_or_read_the_older_way(server, job):
    # https://github.com/gpuopenanalytics/pynvml/issues/43
    server.add_nvidia(1, {"Field.186": "!2"})
    (card,) = audit("--job", job, **server.options())[1]["accelerators"]
    readings = card["telemetry"]
    assert (card["verdict"], readings["temperature_c"]["value"], readings["power_w"]["value"]) == ("pass", 41, 99)
    assert readings["repair_pending"] == {"value": None, "reason": "not offered by this card or driver"}


def test_two_amd_cards_with_no_id_stay_two_cards_and_get_none_made_up(server, job):
    # https://github.com/ROCm/legacy-rocm-build/issues/5480
    server.add_amd(1, None, {"unique_id": None}, pci_id="1002:740f")
    server.add_amd(2, "0", {"unique_id": "0000000000000000"}, pci_id="1002:740f")
    _, record = audit("--job", job, **server.options())
    assert [(card["serial"], card["uuid"]) for card in record["accelerators"]] == [(None, None)] * 2
    assert record["verdict"] == "pass"
