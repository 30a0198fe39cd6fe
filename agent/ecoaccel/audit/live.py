"""This machine, as a server to audit."""

import functools
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from ecoaccel.catalogue import model_for
from ecoaccel.evidence.server import CardAccess, CardSlot, DriveSlot, Server
from ecoaccel.hardware.drives.discovery import find_drives
from ecoaccel.hardware.drives.medium import open_read_only
from ecoaccel.hardware.host import read_host
from ecoaccel.hardware.monitor import CardError, Monitor
from ecoaccel.hardware.nvidia.kernel_log import kernel_messages, xids_by_card
from ecoaccel.hardware.nvidia.monitor import NvidiaMonitor
from ecoaccel.hardware.pci import NVIDIA, VENDORS, PciFunction, pci_functions
from ecoaccel.hardware.sysfs import number
from ecoaccel.record.accelerator import Accelerator, Problem
from ecoaccel.record.drive import ExcludedDrive
from ecoaccel.record.reading import measured
from ecoaccel.stress.cupy_engine import CupyEngine
from ecoaccel.stress.engine import Engine

_LOST = Problem("lost", "its configuration space reads all ones")


def live_server(named_drives: Sequence[Path] = ()) -> Server:
    drives = find_drives(named_drives)
    cards = [] if named_drives else [function for function in pci_functions() if function.is_accelerator]
    return Server(
        evidence="measured",
        origin="the drives named on the command line" if named_drives else "this server",
        host=read_host(),
        cards=tuple(map(_card_slot, cards)),
        drives=tuple(
            DriveSlot(found.drive, functools.partial(open_read_only, found.node, found.drive.sector_bytes))
            for found in drives
            if not found.excluded_because
        ),
        excluded_drives=tuple(
            ExcludedDrive(name=found.drive.name, model=found.drive.model, serial=found.drive.serial, reason=reason)
            for found in drives
            if (reason := found.excluded_because)
        ),
        not_examined={"accelerators": "only the named drives were asked for"} if named_drives else {},
    )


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
        return CardSlot(card, CardAccess(functools.partial(_open_nvidia, function), _open_cupy), afterwards)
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
