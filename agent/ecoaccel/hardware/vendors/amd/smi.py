"""What only AMD's SMI library knows. It runs in a process of its own, as the card can be tested without it."""

import ctypes
import functools

from ecoaccel.process.workers import Ended, Send, Task, Workers
from ecoaccel.record.reading import Reading, absent, measured

_SOURCE = "AMD SMI"
_DEADLINE_S = 20
_XGMI = 2


def smi_readings(pci_address: str) -> dict[str, Reading]:
    readings: dict[str, Reading] = {}
    with Workers([Task(functools.partial(_ask, pci_address), _DEADLINE_S)]) as workers:
        for _, message in workers.messages():
            if isinstance(message, dict):
                readings |= message
            elif isinstance(message, Ended) and message.how != "finished":
                readings.setdefault("links_up", absent(f"{_SOURCE} gave no answer ({message.detail})"))
    return readings


def _ask(pci_address: str, send: Send) -> None:
    from pyrsmi import rocml

    # This way of listing passes three arguments to a C function that takes four.
    rocml._init_processor_handles_by_type = lambda: False
    rocml.smi_initialize()
    # pyrsmi keeps handles as ints, of which ctypes would pass only the low 32 bits.
    rocml._processor_handles = [ctypes.c_void_p(h) if isinstance(h, int) else h for h in rocml._processor_handles]
    addresses = [_address(rocml.smi_get_device_pci_id(index)) for index in range(rocml.smi_get_device_count())]
    if pci_address not in addresses:
        send({"links_up": absent(f"{_SOURCE} does not list this card")})
        return
    card = addresses.index(pci_address)
    # The partitions of a card differ only in their function.
    peers = [i for i, address in enumerate(addresses) if address and address.endswith(".0") and i != card]
    links = [rocml.smi_get_device_link_type(card, peer) for peer in peers]
    if -1 in links:
        send({"links_up": absent(f"{_SOURCE} could not say how the cards are linked")})
    else:
        send({"links_up": measured("links_up", sum(kind == _XGMI for _, kind in links), _SOURCE)})
    for name in ("compute_partition", "memory_partition"):
        if mode := getattr(rocml, f"smi_get_device_{name}")(card):
            send({name: measured(name, mode, _SOURCE)})


def _address(packed: int) -> str | None:
    if packed < 0:
        return None
    return f"{packed >> 16 & 0xFFFFFFFF:04x}:{packed >> 8 & 0xFF:02x}:{packed >> 3 & 0x1F:02x}.{packed & 7}"
