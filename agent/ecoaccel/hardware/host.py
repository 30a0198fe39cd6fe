"""The server's own identity."""

from pathlib import Path

from ecoaccel.hardware.sysfs import attribute
from ecoaccel.record.record import Host
from ecoaccel.record.text import identifier

_DMI = Path("/sys/class/dmi/id")


def read_host() -> Host:
    def dmi(name: str) -> str | None:
        return identifier(attribute(_DMI / name))

    return Host(
        manufacturer=dmi("sys_vendor"),
        model=dmi("product_name"),
        serial=dmi("product_serial") or dmi("chassis_serial"),
        chassis_serial=dmi("chassis_serial"),
        board_serial=dmi("board_serial"),
        asset_tag=dmi("chassis_asset_tag"),
        uuid=dmi("product_uuid"),
        bios_version=dmi("bios_version"),
    )
