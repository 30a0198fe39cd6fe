"""Copies from card to card, through the CuPy stand-in and the host's build of the real kernels."""

import pytest

from tests.support.cli import audit
from tests.support.standin_server import POLICY

pytestmark = pytest.mark.system


@pytest.fixture
def full_audit(server, tmp_path):
    def run(*cards):
        for bus, changes in enumerate(cards, 1):
            server.add_nvidia(bus, changes)
        job = tmp_path / "job.toml"
        job.write_text(f"expected_drives = 0\n{POLICY}full_seconds = 0.1\nretention_seconds = 0.1\n")
        _, record = audit("--job", job, "--mode", "full", **server.options())
        assert [card["verdict"] for card in record["accelerators"]] == ["pass"] * len(cards)
        return record

    return run


def outcomes(record):
    """For each sender: + for a rate, 0 for a wrong copy, and - for no copy."""
    assert not record["peers"].get("reason")
    rows = record["peers"]["gb_per_s"]
    return ["".join("-" if rate is None else "+" if rate else "0" for rate in row) for row in rows]


def test_every_pair_is_measured_though_a_card_can_have_only_eight_peers_at_once(full_audit):
    record = full_audit(*[{}] * 10)
    assert outcomes(record) == ["+" * before + "-" + "+" * (9 - before) for before in range(10)]
    assert record["verdict"] == "pass"


def test_a_pair_with_no_direct_path_has_no_rate_and_is_no_fault(full_audit):
    record = full_audit({}, {}, {"NoPeers": 1})
    assert (outcomes(record), record["verdict"]) == (["-+-", "+--", "---"], "pass")


@pytest.mark.parametrize(("fault", "expected"), [("flip", ["-0+", "+-+", "++-"]), ("lost", ["-0+", "+-+", "+0-"])])
def test_a_copy_that_arrives_wrong_keeps_the_server_from_passing(full_audit, fault, expected):
    record = full_audit({}, {"PeerFault": fault}, {})
    assert (outcomes(record), record["hardware_verdict"]) == (expected, "incomplete")
