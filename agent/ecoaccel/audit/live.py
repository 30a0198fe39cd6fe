"""This machine, as a server to audit."""

import functools
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from ecoaccel.catalogue import model_for
from ecoaccel.evidence.server import CardAccess, CardSlot, DriveSlot, Server
from ecoaccel.hardware.drives.controllers import blind_spots, other_stores
from ecoaccel.hardware.drives.discovery import find_drives
from ecoaccel.hardware.drives.linux_handle import LinuxHandle
from ecoaccel.hardware.host import read_host
from ecoaccel.hardware.monitor import CardError, Monitor
from ecoaccel.hardware.nvidia.kernel_log import kernel_messages, xids_by_card
from ecoaccel.hardware.nvidia.monitor import NvidiaMonitor
from ecoaccel.hardware.nvidia.preparation import prepare_nvidia
from ecoaccel.hardware.pci import NVIDIA, VENDORS, PciFunction, pci_functions
from ecoaccel.hardware.sysfs import attribute, number
from ecoaccel.record.accelerator import Accelerator, Problem
from ecoaccel.record.reading import measured
from ecoaccel.stress.cupy_engine import CupyEngine
from ecoaccel.stress.engine import Engine

_LOST = Problem("lost", "its configuration space reads all ones")


def live_server(named_drives: Sequence[Path] = ()) -> Server:
    drives = tuple(DriveSlot(found.drive, functools.partial(LinuxHandle, found)) for found in find_drives(named_drives))
    if named_drives:
        return Server(
            evidence="measured",
            origin="the drives named on the command line",
            host=read_host(),
            drives=drives,
            not_examined={"accelerators": "only the named drives were asked for"},
            notes=("Only the drives listed were examined. This says nothing of the rest of the machine.",),
        )
    functions = pci_functions()
    return Server(
        evidence="measured",
        origin="this server",
        host=read_host(),
        cards=tuple(_card_slot(function) for function in functions if function.is_accelerator),
        drives=drives,
        blind_spots=tuple(blind_spots(functions)),
        unsanitized_stores=tuple(other_stores(functions)),
        notes=(_nvlink_note(),) if any(function.is_nvswitch for function in functions) else (),
    )


def _nvlink_note() -> str:
    is_off = "NvLinkDisable: 1" in (attribute(Path("/proc/driver/nvidia/params")) or "")
    why = ": the driver ran with NVLink off, for want of Fabric Manager" if is_off else ""
    return f"NVLink and the NVSwitches are untested{why}."


def _card_slot(function: PciFunction) -> CardSlot:
    model = model_for(function.pci_id)
    card = Accelerator(
        pci_address=function.address,
        pci_id=function.pci_id,
        vendor=VENDORS.get(function.vendor),
        model=model.name if model else function.name,
        driver=function.driver,
        catalogue=model,
    )
    afterwards = functools.partial(_afterwards, function, time.monotonic())
    if function.vendor != NVIDIA:
        problem = Problem("unsupported", "only NVIDIA cards can be tested")
    elif function.driver != "nvidia":
        problem = Problem("no_driver", f"it is bound to {function.driver}" if function.driver else "none is bound")
    else:
        return CardSlot(
            card, CardAccess(functools.partial(_open_nvidia, function), _open_cupy, prepare=prepare_nvidia), afterwards
        )
    return CardSlot(replace(card, problems=(problem,)), afterwards=afterwards)


def _open_nvidia(function: PciFunction) -> Monitor:
    # NVML has been seen to crash on a card that has left the bus.
    if function.is_lost():
        raise CardError(_LOST)
    return NvidiaMonitor(function.address)


def _open_cupy(card: Accelerator) -> Engine:
    return CupyEngine(card.pci_address or "", card.uuid, int(card.reading("memory_total_bytes").number or 0))


def _afterwards(function: PciFunction, started: float, card: Accelerator) -> Accelerator:
    logged = xids_by_card(kernel_messages(), started).get(function.address, [])
    newly_lost = _LOST not in card.problems and function.is_lost()
    slot = number(function.path.parent / "max_link_width")
    return replace(
        card,
        telemetry=card.telemetry | ({"pcie_slot_width": measured("pcie_slot_width", slot, "sysfs")} if slot else {}),
        xids=tuple(dict.fromkeys([*card.xids, *logged])),
        problems=(*card.problems, _LOST) if newly_lost else card.problems,
    )
