"""How a device is attached, from its place in sysfs."""

import re
from pathlib import Path

from ecoaccel.hardware.sysfs import attribute, number
from ecoaccel.record.text import identifier

LOCAL_TRANSPORTS = {"nvme", "sata", "sas", "scsi", "usb", "mmc", "virtio", "loop"}
REMOTE_TRANSPORTS = {"iscsi", "fc", "nvme-of"}

_PCI_ADDRESS = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_STORAGE_CLASS = 0x01
# The remote ones come first, so that nothing can make them look local.
_MARKS = (
    ("iscsi", r"/session\d+/"),
    ("fc", r"/rport-\d"),
    ("usb", r"/usb\d+/"),
    ("sata", r"/ata\d+/"),
    ("sas", r"/end_device-\d"),
    ("mmc", r"/mmc_host/"),
    ("virtio", r"/virtio\d+/block/"),
    ("loop", r"/virtual/block/loop\d+$"),
)


def transport_of(block: Path) -> str:
    for transport, mark in _MARKS:
        if re.search(mark, str(block)):
            return transport
    controller = pci_ancestor(block)
    on_storage_controller = controller and (number(controller / "class", 16) or 0) >> 16 == _STORAGE_CLASS
    is_scsi = re.search(r"/host\d+/target", str(block))
    return "scsi" if is_scsi and (on_storage_controller or "/pseudo_0/" in str(block)) else "unknown"


def pci_ancestor(device: Path) -> Path | None:
    return next((parent for parent in device.parents if _PCI_ADDRESS.fullmatch(parent.name)), None)


def pci_slot(function: Path, sysfs: Path = Path("/sys")) -> Path | None:
    slots = (sysfs / "bus/pci/slots").glob("*")
    return next((slot for slot in slots if attribute(slot / "address") == function.name[:-2]), None)


def driver_of(device: Path | None) -> str | None:
    return (device / "driver").readlink().name if device and (device / "driver").is_symlink() else None


def slot_of(device: Path, udev_path: str | None) -> str | None:
    """The bay's label where the enclosure or the firmware gives one, and else the port."""
    for link in device.glob("device/enclosure_device:*"):
        return identifier(link.name.partition(":")[2])
    for parent in device.parents:
        bay = attribute(parent / "sas_device" / parent.name / "bay_identifier")
        if bay and bay.isdecimal():
            return f"bay {bay}"
    controller = pci_ancestor(device)
    if controller and "/nvme/" in str(device):
        slot = pci_slot(controller)
        return f"slot {slot.name}" if slot else f"pci-{controller.name}"
    return identifier(udev_path)
