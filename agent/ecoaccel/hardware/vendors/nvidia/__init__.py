"""NVIDIA cards, through NVML."""

from ecoaccel.hardware.pci import NVIDIA
from ecoaccel.hardware.vendors import Vendor
from ecoaccel.hardware.vendors.nvidia.monitor import NvidiaMonitor
from ecoaccel.hardware.vendors.nvidia.preparation import prepare_nvidia

VENDOR = Vendor(NVIDIA, ("nvidia",), lambda function: NvidiaMonitor(function.address), "cuda", prepare_nvidia)
