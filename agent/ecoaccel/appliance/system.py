"""What the agent asks of the image's systemd: a network, and an end."""

import signal
import subprocess
import time
from pathlib import Path

from ecoaccel.errors import EcoAccelError, InputError
from ecoaccel.hardware.sysfs import attribute, number, udev_devices
from ecoaccel.job.job import Job
from ecoaccel.process.interruption import is_interrupted

_SETTINGS = Path("/run/systemd/network")
_VLAN = "ecoaccel"
_LINK_WAIT_S = 45


def configure_network(job: Job) -> None:
    """Every port uses DHCP unless the job gives an address or a VLAN."""
    files = network_files(job, _port(job.interface)) if job.address or job.vlan else {}
    old = {path.name: path.read_text() for path in _SETTINGS.glob("10-ecoaccel*")}
    if files == old:
        return
    for name in old:
        (_SETTINGS / name).unlink()
    for name, text in files.items():
        (_SETTINGS / name).write_text(text)
        (_SETTINGS / name).chmod(0o644)
    subprocess.run(["systemctl", "restart", "systemd-networkd"], capture_output=True, timeout=120)


def network_files(job: Job, port: str) -> dict[str, str]:
    settings = {"Address": job.address, "Gateway": job.gateway, "DNS": job.dns, "DHCP": None if job.address else "yes"}
    network = "[Network]\n" + "".join(f"{key}={value}\n" for key, value in settings.items() if value)
    if job.vlan is None:
        return {"10-ecoaccel.network": f"[Match]\nName={port}\n{network}"}
    return {
        "10-ecoaccel.network": f"[Match]\nName={port}\n[Network]\nVLAN={_VLAN}\nLinkLocalAddressing=no\n",
        "10-ecoaccel-vlan.netdev": f"[NetDev]\nName={_VLAN}\nKind=vlan\n[VLAN]\nId={job.vlan}\n",
        "10-ecoaccel-vlan.network": f"[Match]\nName={_VLAN}\n{network}",
    }


def _port(wanted: str | None) -> str:
    give_up = time.monotonic() + _LINK_WAIT_S
    while True:
        # A BMC's own USB network port always has a link, and leads nowhere.
        paths = [Path(device.sys_path) for device in udev_devices("net") if "/virtual/" not in device.sys_path]
        paths.sort(key=lambda path: ("/usb" in str(path), path.name))
        names = [(path.name, attribute(path / "address")) for path in paths]
        if wanted and (
            named := [name for name, mac in names if wanted.lower().replace("-", ":") in (name.lower(), mac)]
        ):
            return named[0]
        is_late = time.monotonic() > give_up
        linked = [path.name for path in paths if number(path / "carrier") and (is_late or "/usb" not in str(path))]
        if not wanted and (linked or (is_late and paths)):
            return (linked or [paths[0].name])[0]
        if is_late:
            raise InputError(f"There is no network port {wanted or 'at all'}. Found: {', '.join(n for n, _ in names)}.")
        time.sleep(1)


def shut_down(how: str) -> None:
    """`how` is poweroff or reboot."""
    command = ["systemctl", "--no-block", "start", f"{how}.target"]
    asked = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=120)
    # The shutdown stops our unit, and can reach systemctl before it has returned.
    if asked.returncode not in (0, -signal.SIGTERM) and not is_interrupted():
        raise EcoAccelError(f"systemd did not {how} the server: {asked.stderr.strip()}")
