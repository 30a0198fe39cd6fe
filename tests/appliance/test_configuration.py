from datetime import timedelta

import pytest
from msgspec.structs import replace

from ecoaccel.appliance import configuration
from ecoaccel.audit.clock import Clock
from ecoaccel.delivery.stick import issuer_on, read_stick, write_to_stick
from ecoaccel.job.kernel_line import KernelSettings
from ecoaccel.record.record import Timing, now
from tests.support.cli import ecoaccel
from tests.support.fleet import audit_of
from tests.support.records import certify


@pytest.mark.parametrize(
    ("server", "source", "hours_ahead", "is_behind"),
    [("S1", "system", 3, True), ("S1", "system", -1, False), ("S2", "system", 3, False), ("S1", "operator", 3, False)],
)
def test_a_clock_that_went_back_since_its_last_boot_is_not_believed(
    tmp_path, site, monkeypatch, server, source, hours_ahead, is_behind
):
    """Or data found now would be dated before the erase of the last boot, which would then stand."""
    monkeypatch.setattr(configuration, "configure_network", lambda job: None)
    (stick := tmp_path / "stick").mkdir()
    (tmp_path / "job.toml").write_text('lot = "L1"\n')
    ecoaccel("job", "stick", tmp_path / "job.toml", "--key", site, "--out", stick)
    then = now() + timedelta(hours=hours_ahead)
    earlier = replace(audit_of(server), started_at=then, finished_at=then, timing=Timing(source=source))
    write_to_stick(stick, certify(earlier, issuer_on(read_stick(stick))), "L1")

    host = audit_of("S1").host
    given = configuration.gather(KernelSettings({}), read_stick(stick, host), host, Clock(), pytest.fail)
    assert (given.clock.source, bool(given.warning)) == ("stick" if is_behind else "system", is_behind)
    assert abs(given.clock.now() - (then if is_behind else now())) < timedelta(minutes=5)
