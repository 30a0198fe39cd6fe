from datetime import UTC, datetime, timedelta

import pytest

from tests.support.bench_network import BenchNetwork
from tests.support.collector import running_collector
from tests.support.disks import is_zero, used_disk
from tests.support.guest import SERIAL, SLIM_IMAGE
from tests.system.test_boot import verified_record

pytestmark = [pytest.mark.system, pytest.mark.release]

JOB = """lot = "PXE-1"
customer = "Example Ltd"
drives = "clear"
expires = 2999-01-01
any_server = true
expected_accelerators = 0
assets = "assets.csv"
finish = "poweroff"
"""


@pytest.mark.parametrize("firmware", ["uefi", "bios"])
def test_a_server_boots_from_the_network_fetches_its_job_and_powers_off_with_a_receipt(guest, tmp_path, firmware):
    """By UEFI beside a site's DHCP server; by BIOS on a bare bench, and with a clock ten years behind."""
    (tmp_path / "job.toml").write_text(JOB)
    (tmp_path / "assets.csv").write_text(f"Server serial;Drive serial\n{SERIAL};DRIVE1\n")
    options = ["--pxe", "eth0", "--job", tmp_path / "job.toml", "--image", SLIM_IMAGE / "pxe"]
    disk = used_disk(guest, "disk")
    guest.add_drive(disk, "nvme,serial=DRIVE1")
    with BenchNetwork() as network:
        network.plug_in(guest, rom=firmware == "bios")
        if firmware == "uefi":
            guest.add_uefi()
            guest.add("-device", "virtio-rng-pci")
            network.add_dhcp_server("192.0.2.1/24", "192.0.2.100,192.0.2.150")
        else:
            options += ["--dhcp-range", "192.0.2.100,192.0.2.150"]
            guest.add("-rtc", f"base={datetime.now(UTC) - timedelta(3652):%Y-%m-%dT%H:%M:%S}")
        host = network.add_host("192.0.2.10/24")
        with running_collector(tmp_path / "collector", *options, wrapper=host) as collector, guest:
            guest.wait_for_power_off()

    assert "DELIVERED: https://192.0.2.10" in guest.console
    record = verified_record(collector, tmp_path)
    assert (record["verdict"], record["job"]["customer"], is_zero(disk)) == ("pass", "Example Ltd", True)
    assert (record["assets"]["missing"], record["assets"]["unexpected"]) == ([], [])
    assert abs(datetime.fromisoformat(record["started_at"]) - datetime.now(UTC)) < timedelta(hours=1)
    assert round(record["timing"]["hardware_clock_error_s"] / 86400) == (-3652 if firmware == "bios" else 0)
