#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Exchange CuPy or PyTorch arrays through mpi4py, and print the paths taken.

It needs a real GPU:

    fi_gpupipe_run mpirun -n 2 python3 gpu_arrays.py torch-expandable
"""

import argparse
import importlib
import json
import os
import sys
from collections import Counter
from pathlib import Path
from typing import Any

LENGTHS = [0, 1, 1000, 17_000, 300_000, 4 << 20, 16 << 20]
ITEM_SIZE = 4
OFFSET = 3
TORCH_ALLOCATORS = {
    "torch-caching": "backend:native",
    "torch-expandable": "expandable_segments:True",
    "torch-async": "backend:cudaMallocAsync",
}
CUPY_ALLOCATORS = ["cupy-pool", "cupy-plain", "cupy-async", "cupy-managed"]


class CuPy:
    def __init__(self, allocator: str) -> None:
        self.cupy = importlib.import_module("cupy")
        cuda = self.cupy.cuda
        if allocator == "cupy-plain":
            cuda.set_allocator(None)
        elif allocator == "cupy-async":
            cuda.set_allocator(cuda.malloc_async)
        elif allocator == "cupy-managed":
            cuda.set_allocator(cuda.malloc_managed)

    def upload(self, values: Any) -> Any:
        array = self.cupy.asarray(values)
        self.cupy.cuda.runtime.deviceSynchronize()
        return array

    def download(self, array: Any) -> Any:
        return array.get()


class Torch:
    def __init__(self, allocator: str) -> None:
        os.environ["PYTORCH_CUDA_ALLOC_CONF"] = TORCH_ALLOCATORS[allocator]
        self.torch = importlib.import_module("torch")

    def upload(self, values: Any) -> Any:
        array = self.torch.from_numpy(values).cuda()
        self.torch.cuda.synchronize()
        return array

    def download(self, array: Any) -> Any:
        return array.cpu().numpy()


def exchange(comm: Any, gpu: CuPy | Torch, length: int, seed: int) -> None:
    """Pass a slice round the ring, and check it and the items around it."""
    numpy = importlib.import_module("numpy")
    left, right = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    part = slice(OFFSET, OFFSET + length)

    def values(rank: int) -> Any:
        first = seed * comm.size + rank
        return numpy.arange(first, first + length + 2 * OFFSET, dtype="i4")

    expected = numpy.full(length + 2 * OFFSET, -1, dtype="i4")
    send, recv = gpu.upload(values(comm.rank)), gpu.upload(expected)
    comm.Sendrecv(send[part], right, recvbuf=recv[part], source=left)
    expected[part] = values(left)[part]
    if not numpy.array_equal(gpu.download(recv), expected):
        print(f"{length} items arrived wrong", file=sys.stderr, flush=True)
        comm.Abort(1)


def received_by_path(stats: Path) -> Counter[str]:
    """Sum the device bytes of this process's endpoints."""
    paths: Counter[str] = Counter()
    for line in map(json.loads, stats.read_text().splitlines()):
        if line["pid"] == os.getpid():
            for path, counters in line["received"].items():
                paths[path] += counters["device_bytes"]
    return +paths


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("allocator", choices=[*CUPY_ALLOCATORS, *TORCH_ALLOCATORS])
    allocator = parser.parse_args().allocator
    stats = os.environ.get("FI_OFI_GPUPIPE_STATS", "stderr")
    if stats == "stderr":
        parser.error("FI_OFI_GPUPIPE_STATS must name a file; fi_gpupipe_run sets it")

    gpu = (Torch if allocator in TORCH_ALLOCATORS else CuPy)(allocator)
    mpi = importlib.import_module("mpi4py.MPI")
    rank = mpi.COMM_WORLD.rank
    # The second pass meets addresses that have been freed and handed out again.
    lengths = LENGTHS * 2
    for seed, length in enumerate(lengths):
        exchange(mpi.COMM_WORLD, gpu, length, seed)
    mpi.Finalize()

    paths = received_by_path(Path(stats))
    if paths.total() != ITEM_SIZE * sum(lengths):
        sys.exit(f"{allocator}: the counters do not add up: {dict(paths)}")
    if rank == 0:
        print(f"{allocator}: exact; device bytes by path: {dict(paths)}")


if __name__ == "__main__":
    main()
