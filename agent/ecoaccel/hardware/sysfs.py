"""The one way in to udev and sysfs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ecoaccel.errors import InputError


def udev_devices(subsystem: str) -> Iterator[Any]:
    try:
        import pyudev

        context = pyudev.Context()
    except (ImportError, OSError) as error:
        raise InputError(f"Finding this machine's devices needs Linux and libudev: {error}") from None
    yield from context.list_devices(subsystem=subsystem)


def attribute(path: Path) -> str | None:
    try:
        return path.read_bytes().decode(errors="replace").strip()
    except OSError:
        return None


def number(path: Path, base: int = 10) -> int | None:
    try:
        return int(attribute(path) or "", base)
    except ValueError:
        return None
