"""What the kernel and NVIDIA's own tool say of the cards, unparsed, for a bug report."""

import shutil
import subprocess
from collections.abc import Iterator, Sequence

from ecoaccel.hardware.pci import PciFunction

# By name, as reading some attributes has an effect: amdgpu's xgmi_error is cleared by it.
_ATTRIBUTES = (
    *("revision", "subsystem_*", "numa_node", "*_link_speed", "*_link_width", "aer_dev_*", "mem_info_*", "product_*"),
    *("serial_number", "unique_id", "vbios_version", "pcie_replay_count", "pp_dpm_?clk", "current_*_partition"),
    *("ras/*_err_count", "ras/gpu_vram_bad_pages", "hwmon/*/name"),
    *(f"hwmon/*/*_{part}" for part in ("input", "label", "average", "cap", "cap_default", "crit", "emergency")),
)
_LONGEST = 8192


def raw_readings(functions: Sequence[PciFunction]) -> Iterator[tuple[str, str]]:
    yield "pci", "\n".join(f"{f.address} {f.pci_id} {f.pci_class:06x} {f.driver or '-'}" for f in functions)
    for function in (function for function in functions if function.is_accelerator):
        for path in sorted(path for pattern in _ATTRIBUTES for path in function.path.glob(pattern)):
            try:
                text = path.read_bytes()[:_LONGEST].decode(errors="backslashreplace")
            except OSError as error:
                text = f"[{error.strerror}]"
            yield f"{function.address}/{path.relative_to(function.path)}", text
    if shutil.which("nvidia-smi"):
        answer = subprocess.run(["nvidia-smi", "-q", "-x"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        yield "nvidia-smi -q -x", answer.stdout.decode(errors="backslashreplace")
