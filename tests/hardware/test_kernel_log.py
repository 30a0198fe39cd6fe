import pytest

from ecoaccel.hardware.vendors.nvidia.kernel_log import xids_by_card
from ecoaccel.record.accelerator import Xid


def test_xids_are_joined_by_address_and_dated_against_the_test():
    messages = [
        (
            1,
            "NVRM: The NVIDIA GPU 0000:18:00.0\\x0aNVRM: (PCI ID: 10de:2330) "
            "installed in this system has\\x0aNVRM: fallen off the bus",
        ),
        (9, "NVRM: Xid (PCI:0000:3B:00): 48, pid=1, name=python3"),
        (9, "NVRM: Xid (PCI:0000:3b:00 GPU-I:05 GPU-CI:00): 94, pid=1, name=python3"),
        (9, "usb 1-1: new device"),
    ]
    assert xids_by_card(messages, test_started=5) == {
        "0000:18:00.0": [Xid(79, False)],
        "0000:3b:00.0": [Xid(48, True), Xid(94, True)],
    }


@pytest.mark.captures
def test_a_real_log(captures):
    lines = (captures / "accelerators/logs/dmesg-xid-119.log").read_text().splitlines()
    found = xids_by_card([(0, line) for line in lines], 0)
    assert {address: set(xids) for address, xids in found.items()} == {"0000:9b:00.0": {Xid(119, True)}}
