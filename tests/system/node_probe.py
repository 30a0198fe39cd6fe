"""Runs in the guest. Once a node without processors has been given memory, it tries to spill into that node."""

import ctypes
import json
import os
import re
import time
from pathlib import Path

NODE = Path("/sys/devices/system/node/node1")
SET_MEMPOLICY, DEFAULT_POLICY = 238, 0
CHUNK = 16 << 20


def mebibytes(name):
    found = (NODE / "meminfo").exists() and re.search(rf"{name}: +(\d+)", (NODE / "meminfo").read_text())
    return int(found[1]) >> 10 if found else 0


def most_used_while_filling():
    """A child takes memory until it is killed for it, or has plainly spilled."""
    if not (child := os.fork()):
        Path("/proc/self/oom_score_adj").write_text("1000")
        held = []
        while mebibytes("MemUsed") < 64:
            held.append(b"x" * CHUNK)
        time.sleep(2)
        os._exit(0)
    most = 0
    while not os.waitpid(child, os.WNOHANG)[0]:
        most = max(most, mebibytes("MemUsed"))
        time.sleep(0.1)
    return most


print("WAITING FOR MEMORY")
while mebibytes("MemTotal") < 512:
    time.sleep(0.2)
found = {
    "zones": sorted({path.read_text().strip() for path in NODE.glob("memory[0-9]*/valid_zones")}),
    "policies": sorted({line.split()[1] for line in Path("/proc/self/numa_maps").read_text().splitlines()}),
    "bound_mounts": sorted(set(re.findall(r"(?m)^\S+ (\S+) tmpfs .*mpol=bind", Path("/proc/mounts").read_text()))),
    "used_when_bound": most_used_while_filling(),
}
# The watcher is freed too: on a full node it would stall, or have its child killed.
ctypes.CDLL(None).syscall(SET_MEMPOLICY, DEFAULT_POLICY, 0, 0)
found["used_when_free"] = most_used_while_filling()
print("PROBE", json.dumps(found), "END")
