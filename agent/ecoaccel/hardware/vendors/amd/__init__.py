"""AMD cards, through amdgpu's sysfs and AMD SMI."""

from ecoaccel.hardware.pci import AMD
from ecoaccel.hardware.vendors import Vendor
from ecoaccel.hardware.vendors.amd.monitor import AmdMonitor

VENDOR = Vendor(AMD, ("amdgpu",), AmdMonitor, "rocm")
