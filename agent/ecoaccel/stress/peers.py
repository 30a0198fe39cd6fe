"""Copies between each pair of cards, over whatever joins them."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from ecoaccel.record.accelerator import Accelerator
from ecoaccel.record.surroundings import PeerRates
from ecoaccel.stress.cupy_engine import import_cupy

_WORDS = 32 << 20
_ROUNDS = 3
_PROOF_WORDS = 1024


def measure_peers(cards: Sequence[Accelerator]) -> PeerRates:
    """Call in a process of its own. A pair with no direct access has no rate, and a copy that is wrong has 0."""
    if all(card.vendor == "NVIDIA" and card.uuid for card in cards):
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(card.uuid or "" for card in cards)
    cupy = import_cupy()
    devices = [cupy.cuda.Device.from_pci_bus_id(card.pci_address) for card in cards]
    buffers = []
    for device in devices:
        device.use()
        buffers.append(cupy.empty(_WORDS, np.uint64))
    ends = list(zip(devices, buffers, strict=True))
    return tuple(
        tuple(None if source is target else _rate(cupy, *source, *target) for target in ends) for source in ends
    )


def _rate(cupy: Any, sender: Any, source: Any, receiver: Any, target: Any) -> float | None:
    runtime = cupy.cuda.runtime
    if not runtime.deviceCanAccessPeer(sender.id, receiver.id):
        return None
    sender.use()
    runtime.deviceEnablePeerAccess(receiver.id)
    proof = np.frombuffer(os.urandom(_PROOF_WORDS * 8), np.uint64)
    source[-_PROOF_WORDS:].set(proof)
    milliseconds = []
    for _ in range(_ROUNDS):
        start, end = cupy.cuda.Event(block=True), cupy.cuda.Event(block=True)
        start.record()
        runtime.memcpyPeerAsync(target.data.ptr, receiver.id, source.data.ptr, sender.id, _WORDS * 8, 0)
        end.record()
        end.synchronize()
        milliseconds.append(cupy.cuda.get_elapsed_time(start, end))
    # A card can have only eight peers enabled at once.
    runtime.deviceDisablePeerAccess(receiver.id)
    receiver.use()
    arrived = np.array_equal(target[-_PROOF_WORDS:].get(), proof)
    return round(_WORDS * 8 / float(min(milliseconds)) / 1e6, 1) if arrived else 0.0
