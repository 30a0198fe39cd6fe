"""Intel cards, through Level Zero Sysman and the kernel driver's sysfs."""

from ecoaccel.hardware.pci import INTEL
from ecoaccel.hardware.vendors import Vendor
from ecoaccel.hardware.vendors.intel.monitor import IntelMonitor

VENDOR = Vendor(INTEL, ("i915", "xe"), IntelMonitor, "opencl")
