"""What may hide a drive, on a stand-in for udev and sysfs. No device here can be opened."""

import pytest

from tests.support.cli import audit

pytestmark = pytest.mark.system


def add_disk(server, name, place, **attributes):
    home = f"/devices/{place}"
    server.add_device(home, "scsi", {"type": 0} | attributes, "E: DEVTYPE=scsi_device")
    block = (f"N: {name}", f"E: DEVNAME=/dev/{name}", "E: DEVTYPE=disk", "L: device=../..")
    server.add_device(f"{home}/block/{name}", "block", {"size": 4096}, *block)


def test_whatever_may_hide_a_drive_is_named(server):
    server.add_function("0000:01:00.0", "1000:00e6", "010700")
    server.add_function("0000:02:00.0", "1000:005d", "010400", "megaraid_sas")
    server.add_function("0000:03:00.0", "8086:2822", "010400", "ahci", attributes={"remapped_nvme": 1})
    server.add_device("/devices/platform/ndbus0/nmem0", "nd", {})
    add_disk(server, "standina", "pci0000:00/0000:02:00.0/host0/target0:2:0/0:2:0:0", vendor="ACME", model="VD0")
    add_disk(server, "standinb", "platform/host7/session1/target7:0:0/7:0:0:1", vendor="NETAPP", model="LUN")
    add_disk(server, "standinc", "platform/usb1/1-1/host8/target8:0:0/8:0:0:0", vendor="AMI", model="Virtual HDisk0")
    add_disk(server, "standind", "platform/odd/host9/target9:0:0/9:0:0:0", vendor="ACME", model="Odd")
    _, record = audit(**server.options())
    assert record["data_verdict"] == "incomplete"
    assert {spot["kind"] for spot in record["blind_spots"]} == {
        "no_driver",
        "raid_controller",
        "remapped_nvme",
        "persistent_memory",
    }
    assert [(drive["name"], drive["obstacles"][0]["kind"]) for drive in record["drives"]] == [
        ("standina", "raid_volume")
    ]
    assert {d["name"]: d["may_hold_data"] for d in record["excluded_drives"]} == {
        "standinb": False,
        "standinc": False,
        "standind": True,
    }
    assert len([reason for reason in record["reasons"] if "accelerator" not in reason]) == 5
