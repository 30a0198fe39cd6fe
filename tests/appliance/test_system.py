import os
from pathlib import Path

import pytest

from ecoaccel.appliance.system import network_files, shut_down
from ecoaccel.errors import EcoAccelError
from ecoaccel.job.job import Job
from tests.support.cli import ecoaccel, run

LOAD_NVIDIA = Path(__file__).parents[2] / "image/extra/usr/lib/ecoaccel/load-nvidia"


def test_the_appliance_refuses_to_run_outside_the_image():
    assert "only in the image" in ecoaccel("appliance").stderr


def test_a_shutdown_that_overtakes_systemctl_is_no_fault_but_a_refusal_is(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    systemctl = tmp_path / "systemctl"
    systemctl.write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/asked\nkill -TERM $$\n')
    systemctl.chmod(0o755)
    shut_down("poweroff")
    assert "start poweroff.target" in (tmp_path / "asked").read_text()

    systemctl.write_text("#!/bin/sh\necho Access denied >&2\nexit 4\n")
    with pytest.raises(EcoAccelError, match="Access denied"):
        shut_down("reboot")


def test_a_vlan_carries_the_address_and_its_port_does_not():
    files = network_files(Job(vlan=7, address="192.0.2.5/24", gateway="192.0.2.1"), "eno1")
    assert "Id=7" in files["10-ecoaccel-vlan.netdev"]
    assert "Address=192.0.2.5/24\nGateway=192.0.2.1\n" in files["10-ecoaccel-vlan.network"]
    assert "Name=eno1\n[Network]\nVLAN=ecoaccel\nLinkLocalAddressing=no\n" in files["10-ecoaccel.network"]
    assert "DHCP=yes" in network_files(Job(vlan=7), "eno1")["10-ecoaccel-vlan.network"]


@pytest.mark.parametrize(
    ("has_switch", "has_manager", "first", "last"),
    [
        (False, True, "modprobe nvidia-current", "nvidia-modprobe"),
        (True, False, "modprobe nvidia-current NVreg_NvLinkDisable=1", "nvidia-modprobe"),
        (True, True, "modprobe nvidia-current", "systemctl start nvidia-fabricmanager.service"),
    ],
)
def test_an_nvswitch_board_gets_fabric_manager_or_no_nvlink(tmp_path, has_switch, has_manager, first, last):
    for program in ("modprobe", "modinfo", "nvidia-modprobe", "systemctl"):
        (tmp_path / program).write_text(
            f'#!/bin/sh\necho {program} "$@"\n[ "$1" != cat ] || exit {int(not has_manager)}\n'
        )
        (tmp_path / program).chmod(0o755)
    calls = run(
        LOAD_NVIDIA, tmp_path if has_switch else tmp_path / "none", env=os.environ | {"PATH": tmp_path}
    ).splitlines()
    assert (calls[0], calls[-1].startswith(last)) == (first, True)
