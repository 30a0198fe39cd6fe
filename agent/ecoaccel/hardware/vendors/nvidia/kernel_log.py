"""The driver's error messages. Unlike NVML's events, they outlive a worker that crashed."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ecoaccel.record.accelerator import Xid
from ecoaccel.record.text import pci_address

FALLEN_OFF_THE_BUS = 79

# Under MIG, the instance follows the address.
_XID = re.compile(r"NVRM: Xid \((?:PCI:)?([0-9a-fA-F:.]+)(?: GPU-C?I:\d+)*\): (\d{1,4})\b")
# A card that is gone by the time the driver probes it gets this message and no Xid.
_FALLEN = re.compile(r"NVRM: .*?GPU (?:at )?([0-9a-fA-F:.]{10,17})\b.*fallen off the bus", re.DOTALL)


def xids_by_card(messages: Iterable[tuple[float, str]], test_started: float) -> dict[str, list[Xid]]:
    found = defaultdict(list)
    for seconds, text in messages:
        if match := _XID.search(text):
            code = int(match[2])
        elif match := _FALLEN.search(text):
            code = FALLEN_OFF_THE_BUS
        else:
            continue
        if address := pci_address(match[1]):
            found[address].append(Xid(code, during_test=seconds >= test_started))
    return found


def kernel_messages() -> Iterator[tuple[float, str]]:
    """(Seconds since boot, text) for each message, or nothing where the log may not be read."""
    try:
        log = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return
    try:
        while True:
            try:
                entry = os.read(log, 8192).decode(errors="replace")
            except BrokenPipeError:
                continue  # The ring overwrote a message before we read it.
            except OSError:
                return
            header = re.match(r"\d+,\d+,(\d+),[^;]*;", entry)
            if not header:
                return
            yield int(header[1]) / 1e6, entry[header.end() :]
    finally:
        os.close(log)
