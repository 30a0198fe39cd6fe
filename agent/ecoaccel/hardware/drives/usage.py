"""Whether the running system is using a drive."""

import re
from collections.abc import Sequence
from pathlib import Path

from ecoaccel.hardware.sysfs import attribute

_BOOT_DISK = Path("/run/ecoaccel-boot/medium-diskseq")


def is_in_use(family: Sequence[Path]) -> bool:
    """`family` is a disk's folder in sysfs, and its partitions'. An exclusive open later catches the rest."""
    mounts = [line.split() for line in (attribute(Path("/proc/self/mountinfo")) or "").splitlines()]
    numbers = {fields[2] for fields in mounts}
    # btrfs and swap show a name, and no device number.
    sources = " ".join([*(fields[-2] for fields in mounts), attribute(Path("/proc/swaps")) or ""])
    names = set(re.findall(r"/dev/(\S+)", sources))
    return any(
        attribute(member / "dev") in numbers or member.name in names or any(member.glob("holders/*"))
        for member in family
    )


def was_booted_from(disk: Path) -> bool:
    return attribute(disk / "diskseq") in (attribute(_BOOT_DISK) or "").split()
