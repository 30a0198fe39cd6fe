"""Builds a simulated server from its description."""

import functools
import uuid
from pathlib import Path

from msgspec.structs import replace

from ecoaccel.catalogue import model_for, pci_id_for
from ecoaccel.evidence.server import CardAccess, CardSlot, DriveSlot, Server
from ecoaccel.evidence.simulated.card import SimulatedCard
from ecoaccel.evidence.simulated.drive import DRIVE_BYTES, SimulatedDrive
from ecoaccel.evidence.simulated.spec import CardSpec, DriveSpec, read_spec
from ecoaccel.hardware.pci import VENDORS
from ecoaccel.record.accelerator import Accelerator, Problem
from ecoaccel.record.drive import Drive, Volume
from ecoaccel.record.record import Host
from ecoaccel.record.text import identifier, printable

# A simulated hang need not be waited for as long as a real card is.
_DEADLINE_S = 5


def simulated_server(name: str) -> Server:
    spec = read_spec(name)
    serial = identifier(spec.host.serial)
    cards = [card for card in spec.cards for _ in range(card.count)]
    drives = [drive for drive in spec.drives for _ in range(drive.count)]
    return Server(
        evidence="simulated",
        is_surveyed=True,
        origin=printable(f"the simulated server {Path(name).name}"),
        host=Host(manufacturer=identifier(spec.host.manufacturer), model=identifier(spec.host.model), serial=serial),
        cards=tuple(_card_slot(card, index, serial or "SIM") for index, card in enumerate(cards)),
        drives=tuple(_drive_slot(drive, index, serial or "SIM") for index, drive in enumerate(drives)),
    )


def _card_slot(spec: CardSpec, index: int, host_serial: str) -> CardSlot:
    pci_id = pci_id_for(spec.model)
    card = Accelerator(
        pci_address=f"{index // 15:04x}:{(index % 15) * 16 + 6:02x}:00.0",
        pci_id=pci_id,
        vendor=VENDORS.get(int(pci_id[:4], 16)) if pci_id else None,
        model=identifier(spec.model),
        catalogue=model_for(pci_id),
    )
    if "no_driver" in spec.faults:
        return CardSlot(replace(card, problems=(Problem("no_driver", "simulated"),)))
    serial = _serial(spec, f"{host_serial}-G", index)
    card = replace(card, serial=serial, uuid=f"GPU-{uuid.uuid5(uuid.NAMESPACE_OID, f'{host_serial}/{index}')}")
    device = functools.cache(lambda: SimulatedCard(spec, card))
    return CardSlot(card, CardAccess(device, lambda _: device(), _DEADLINE_S if "hang" in spec.faults else None))


def _drive_slot(spec: DriveSpec, index: int, host_serial: str) -> DriveSlot:
    drive = Drive(
        name=f"sim{index}",
        model=identifier(spec.model),
        serial=_serial(spec, f"{host_serial}-D", index),
        serial_source="simulation",
        transport="simulated",
        medium="ssd",
        capacity_bytes=DRIVE_BYTES,
        volumes=(Volume(f"sim{index}", DRIVE_BYTES),),
        hidden_bytes=0,
    )
    return DriveSlot(drive, lambda: SimulatedDrive(drive, spec))


def _serial(spec: CardSpec | DriveSpec, prefix: str, index: int) -> str | None:
    if spec.serial is None:
        return f"{prefix}{index + 1}"
    return identifier(spec.serial if spec.count == 1 else f"{spec.serial}-{index + 1}")
