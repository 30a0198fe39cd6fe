"""A stand-in for the part of CuPy that the engine uses, on NumPy and the host's build of kernels.cu.

It reads the same card files as the NVML stand-in. The image test holds its names against the real CuPy.
"""

import ctypes
import mmap
import os
import time
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np

__version__ = "stand-in"
_card = {}
_used = [0]


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"CUDA error {status}")
        self.status = status


class Array:
    def __init__(self, host):
        self.data, self.size = host, host.size

    def __getitem__(self, index):
        return Array(self.data[index])

    def get(self, out=None):
        return self.data.copy() if out is None else np.copyto(out, self.data)

    def set(self, host):
        assert (host.dtype, host.shape) == (self.data.dtype, self.data.shape)
        self.data[:] = host


def _free():
    return int(int(_card["Memory"]) * float(_card.get("CudaFreeShare", 0.98))) - _used[0]


def _release(size):
    _used[0] -= size


def empty(count, dtype):
    size = count * np.dtype(dtype).itemsize
    if size > _free():
        raise CUDARuntimeError(2)
    array = Array(np.frombuffer(mmap.mmap(-1, size), dtype))
    _used[0] += size
    weakref.finalize(array, _release, size)
    return array


def ndarray(shape, dtype, memptr):
    return Array(memptr.view(dtype)[: shape[0] * shape[1]].reshape(shape))


def dot(a, b, out):
    out.data[:] = a.data.astype(np.float32) @ b.data.astype(np.float32)
    if "OnLoad" in _card:
        with _card["path"].open("a") as file:
            file.write(_card.pop("OnLoad") + "\n")


class RawModule:
    def __init__(self, code):
        self._library = ctypes.CDLL(os.environ["STANDIN_KERNELS"])

    def get_function(self, name):
        def launch(grid, block, arguments):
            assert all(isinstance(argument, Array | np.uint64) for argument in arguments)
            words = [a.data.ctypes.data if isinstance(a, Array) else int(a) for a in arguments]
            self._library.launch(getattr(self._library, name), grid[0], block[0], (ctypes.c_uint64 * 8)(*words))

        return launch


class Device:
    compute_capability = "80"

    def __init__(self):
        self.attributes = {"MultiProcessorCount": 1}

    @classmethod
    def from_pci_bus_id(cls, address):
        path = Path(os.environ["STANDIN_CARDS"], address)
        _card.update((line.split(" ", 1) for line in path.read_text(errors="replace").splitlines()), path=path)
        if "CudaError" in _card:
            raise CUDARuntimeError(int(_card["CudaError"]))
        assert os.environ["CUDA_VISIBLE_DEVICES"] == _card["UUID"]
        return cls()

    @property
    def mem_info(self):
        return _free(), int(_card["Memory"])

    def use(self):
        pass

    synchronize = use


class Event:
    def __init__(self, block):
        self.time = None

    def record(self):
        self.time = time.perf_counter()

    def synchronize(self):
        assert self.time


cuda = SimpleNamespace(
    Device=Device,
    Event=Event,
    get_elapsed_time=lambda start, end: (end.time - start.time) * 1000,
    set_allocator=lambda allocator: None,
    alloc_pinned_memory=bytearray,
    runtime=SimpleNamespace(CUDARuntimeError=CUDARuntimeError, is_hip=False),
)
