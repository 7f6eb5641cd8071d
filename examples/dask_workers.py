#!/usr/bin/env python3
"""A Dask cluster with one worker for each GPU:  gpulaunch -n 4 python3 dask_workers.py

Every rank is a worker. Rank 0 is also the scheduler and the client, and asks each worker which
GPU CUDA gives it. The mask is set before Python starts, so no import can come too early for it.
"""
import asyncio
import ctypes
import logging
import os
import sys
import uuid

from distributed import Client, Scheduler, Worker
from distributed.system import MEMORY_LIMIT
from distributed.utils import get_ip

TIMEOUT_S = 120


def cuda_uuid() -> str:
    """The UUID of this process's CUDA device, from the driver and not from the environment."""
    cuda = ctypes.CDLL("libcuda.so.1")
    # Only the newer call tells a MIG slice from its card.
    get_uuid = getattr(cuda, "cuDeviceGetUuid_v2", None) or cuda.cuDeviceGetUuid
    device, raw = ctypes.c_int(), ctypes.create_string_buffer(16)
    error = (cuda.cuInit(0)
             or cuda.cuDeviceGet(ctypes.byref(device), int(os.environ["GPULAUNCH_DEVICE"]))
             or get_uuid(raw, device))
    if error:
        raise RuntimeError(f"cannot ask CUDA for its GPU: error {error}")
    return f"GPU-{uuid.UUID(bytes=raw.raw)}"


async def compute(client: Client, names: list[str]) -> None:
    """The client's work. Yours goes here."""
    tasks = [client.submit(cuda_uuid, workers=[name], pure=False) for name in names]
    gpus = await client.gather(tasks)
    for name, gpu in zip(names, gpus):
        print(f"{name} computes on {gpu}")
    print(f"{len(names)} workers, {len(set(gpus))} distinct GPUs")


async def main() -> None:
    names = [f"rank-{rank}" for rank in range(int(os.environ["WORLD_SIZE"]))]
    rank = int(os.environ["RANK"])
    host, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    address = f"tcp://{host}:{port}"

    def worker() -> Worker:
        # By default each worker would count on all of the node's memory.
        memory = MEMORY_LIMIT // int(os.environ["LOCAL_WORLD_SIZE"])
        # It listens only where the scheduler reaches it: on one node, that is loopback.
        return Worker(address, name=names[rank], host=get_ip(host, port), nthreads=1,
                      memory_limit=memory, death_timeout=TIMEOUT_S, dashboard_address="127.0.0.1:0")

    if rank != 0:
        async with worker() as running:
            await running.finished()
        return
    async with Scheduler(host=host, port=port, dashboard=False, dashboard_address="127.0.0.1:0"):
        async with worker(), Client(address, asynchronous=True) as client:
            await client.wait_for_workers(len(names), timeout=TIMEOUT_S)
            await compute(client, names)
            await client.retire_workers(names[1:], close_workers=True)


if __name__ == "__main__":
    if "GPULAUNCH_DEVICE" not in os.environ:
        sys.exit(f"this needs a GPU from gpulaunch: gpulaunch python3 {sys.argv[0]}")
    logging.getLogger("distributed").setLevel(logging.WARNING)
    asyncio.run(main())
