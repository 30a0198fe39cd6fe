"""A server made of stand-ins: umockdev for udev and sysfs, our own NVML library, and CuPy on the host."""

import os
from pathlib import Path

import ecoaccel.stress
from tests.support.cli import run

STANDINS = Path(__file__).with_name("standins")

HEALTHY_A100 = {
    "Handle": 0,
    "Name": "NVIDIA A100-SXM4-40GB",
    "VbiosVersion": "92.00.00.00.01",
    "Inforom": 0,
    "Memory": 32 << 20,
    "Temperature.0": 41,
    "TemperatureThreshold.0": 92,
    "Field.82": 47,
    "Field.186": 61500,
    "PowerUsage": 99000,
    "EnforcedPowerLimit": 400000,
    "PowerManagementDefaultLimit": 400000,
    "ClockInfo.1": 1410,
    "MaxClockInfo.1": 1410,
    "CurrentClocksEventReasons": 0x4,
    "CurrPcieLinkGeneration": 4,
    "CurrPcieLinkWidth": 16,
    "MaxPcieLinkWidth": 16,
    "PcieReplayCounter": 150,
    "EccMode": 1,
    "MigMode": 0,
    "Processes": 0,
    "Ecc.0.0": 0,
    "Ecc.1.0": 0,
    "Ecc.0.1": 12,
    "Ecc.1.1": 0,
    "Ecc.1.1.7": 0,
    "SramThreshold": 0,
    "RemappedRows": "1 0 0 0",
}


def build_libraries(folder):
    run("gcc", "-shared", "-fPIC", "-w", "-o", folder / "libnvidia-ml.so.1", STANDINS / "nvml.c")
    kernels = Path(ecoaccel.stress.__file__).parent
    run(
        "g++",
        "-O2",
        "-shared",
        "-fPIC",
        f"-I{kernels}",
        "-o",
        folder / "kernels.so",
        STANDINS / "cuda_on_host.cpp",
    )
    return folder


class StandinServer:
    def __init__(self, folder, libraries):
        self._folder, self._libraries = folder, libraries
        (folder / "cards").mkdir()
        self._devices = []

    def add_device(self, path, subsystem, attributes, *extra):
        lines = [f"P: {path}", f"E: SUBSYSTEM={subsystem}", *extra]
        self._devices.append("\n".join([*lines, *(f"A: {key}={value}" for key, value in attributes.items())]))

    def add_function(self, address, pci_id, pci_class, driver=None, *extra, gone=False, attributes=None):
        vendor, device = pci_id.split(":")
        extra += (f"H: config={'FFFFFFFF' if gone else vendor[2:] + vendor[:2] + '0000'}",)
        if driver:
            extra += (f"E: DRIVER={driver}", f"L: driver=../../../bus/pci/drivers/{driver}")
        ids = {"vendor": f"0x{vendor}", "device": f"0x{device}", "class": f"0x{pci_class}"}
        self.add_device(f"/devices/pci0000:00/{address}", "pci", ids | (attributes or {}), *extra)

    def add_nvidia(self, bus, changes=None, pci_id="10de:20b0", gone=False):
        address = f"0000:{bus:02x}:00.0"
        self.add_function(address, pci_id, "030200", "nvidia", gone=gone)
        values = HEALTHY_A100 | {"Serial": f"1320{bus:09}", "UUID": f"GPU-1234-{bus}"} | (changes or {})
        lines = "".join(f"{key} {value}\n" for key, value in values.items() if value is not None)
        (self._folder / "cards" / address).write_bytes(lines.encode("latin-1"))

    def options(self):
        """For `ecoaccel()` and `audit()`."""
        description = self._folder / "server.umockdev"
        description.write_text("\n\n".join(self._devices) + "\n")
        environment = {
            "LD_LIBRARY_PATH": self._libraries,
            "PYTHONPATH": STANDINS,
            "STANDIN_CARDS": self._folder / "cards",
            "STANDIN_KERNELS": self._libraries / "kernels.so",
        }
        return {"wrapper": ["umockdev-run", "--device", description, "--"], "env": os.environ | environment}
