"""The server's drives, from udev."""

import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ecoaccel.errors import InputError
from ecoaccel.hardware.sysfs import attribute, number, udev_devices
from ecoaccel.record.drive import Drive
from ecoaccel.record.text import identifier

_OUR_LABELS = {"ECOACCELSYS": "the boot medium", "ECOACCEL": "a report stick"}


@dataclass(frozen=True)
class BlockDrive:
    drive: Drive
    node: Path
    excluded_because: str | None


def find_drives(named: Sequence[Path] = ()) -> list[BlockDrive]:
    """Every real drive, or just the ones named, which may be loop devices."""
    devices = list(udev_devices("block"))
    disks = [device for device in devices if device.device_type == "disk"]
    if named:
        chosen = list(dict.fromkeys(_named_disk(path, disks) for path in named))
    else:
        chosen = [disk for disk in disks if "/devices/virtual/block/" not in disk.sys_path and disk.device_node]
    return [_describe(disk, devices) for disk in sorted(chosen, key=lambda disk: disk.sys_name)]


def _named_disk(path: Path, disks: list[Any]) -> Any:
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"--drive {path}: {error.strerror}.") from None
    for disk in disks:
        if stat.S_ISBLK(status.st_mode) and disk.device_number == status.st_rdev:
            return disk
    raise InputError(f"--drive {path} is not a whole drive.")


def _describe(disk: Any, devices: list[Any]) -> BlockDrive:
    path = Path(disk.sys_path)
    family = [device for device in devices if (device.sys_path + os.sep).startswith(disk.sys_path + os.sep)]
    labels = {device.properties.get("ID_FS_LABEL") for device in family}
    drive = Drive(
        name=disk.sys_name,
        model=identifier(attribute(path / "device/model")),
        serial=identifier(disk.properties.get("ID_SERIAL_SHORT") or attribute(path / "serial")),
        capacity_bytes=(number(path / "size") or 0) * 512,
        sector_bytes=number(path / "queue/logical_block_size") or 512,
    )
    ours = next((reason for label, reason in _OUR_LABELS.items() if label in labels), None)
    return BlockDrive(drive, Path(disk.device_node), ours)
