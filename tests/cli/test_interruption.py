import json
import os
import re
import signal
import subprocess

import pytest

from tests.support.cli import TALKATIVE, ecoaccel


@pytest.mark.parametrize(("number", "send"), [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill)])
def test_a_signal_stops_the_load_and_gives_a_certificate_marked_interrupted(number, send, site, tmp_path):
    command = [
        *TALKATIVE,
        "audit",
        "--simulate",
        "hgx-h100",
        "--mode",
        "full",
        "--json",
        "--key",
        site,
        "--out",
        tmp_path,
    ]
    with subprocess.Popen(command, stdout=-1, stderr=-1, text=True, start_new_session=True) as process:
        assert any(re.search("soak [1-9]|soak 0%,", line) for line in process.stderr)
        send(process.pid, number)
        record = json.loads(process.communicate(timeout=120)[0])
    assert (process.returncode, record["interrupted"], record["verdict"]) == (1, True, "incomplete")
    assert {tuple(card["reasons"]) for card in record["accelerators"]} == {("The tests were interrupted. Retest.",)}
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)
    assert ecoaccel("verify", *tmp_path.glob("*.pdf"), "--trust", site / "ca.pem", "--allow-unmeasured").returncode == 0
