"""Calls the driver's libraries as any program would: the simulator's, or the real ones.

Tests run functions of this file in a child, since CUDA reads its environment only once.
"""

import ctypes
import json
import os
import struct
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p

# NCCL's number for each type, and struct's letter.
TYPES = {"int8": (0, "b"), "int32": (2, "i"), "uint64": (5, "Q"), "float16": (6, "e"),
         "float32": (7, "f"), "float64": (8, "d")}


class UniqueId(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 128)]


def load(name):
    return ctypes.CDLL(os.path.join(os.environ.get("GPULAUNCH_DRIVER_DIR", ""), name))


def visible():
    """What cuInit gives, and the UUIDs by ordinal."""
    cuda, count, uuid = load("libcuda.so.1"), c_int(), ctypes.create_string_buffer(16)
    result, uuids = cuda.cuInit(0), []
    cuda.cuDeviceGetCount(byref(count))
    for device in range(count.value):
        cuda.cuDeviceGetUuid_v2(uuid, device)
        uuids.append(uuid.raw.hex())
    return [result, uuids]


def masks(values):
    """visible(), under each of these masks."""
    answers = []
    for value in values:
        reader, writer = os.pipe()
        if os.fork() == 0:
            os.environ["CUDA_VISIBLE_DEVICES"] = value
            os.write(writer, json.dumps(visible()).encode())
            os._exit(0)
        os.close(writer)
        with open(reader) as answer:
            answers.append(json.load(answer))
        os.wait()
    return answers


def error_words(cuda_codes, nvml_codes):
    cuda, nvml, text, words = load("libcuda.so.1"), load("libnvidia-ml.so.1"), c_char_p(), []
    nvml.nvmlErrorString.restype = c_char_p
    for code in cuda_codes:
        for call in (cuda.cuGetErrorName, cuda.cuGetErrorString):
            call(code, byref(text))
            words.append(repr(text.value))
    return words + [repr(nvml.nvmlErrorString(code)) for code in nvml_codes]


def nvml_queries(queries):
    """Each is [name, leading arguments, outputs]: s for text, I for 32 bits, Q for 64."""
    nvml, device, answers = load("libnvidia-ml.so.1"), c_void_p(), []
    assert nvml.nvmlInit_v2() == 0 and nvml.nvmlDeviceGetHandleByIndex_v2(0, byref(device)) == 0
    for name, leading, outputs in queries:
        buffers = [ctypes.create_string_buffer(96) for _ in outputs]
        arguments = [*([device] if "Device" in name else []), *leading, *buffers]
        result = getattr(nvml, name)(*arguments, *([96] if outputs == "s" else []))
        values = [buffer.value.decode() if kind == "s" else struct.unpack_from(kind, buffer)[0]
                  for kind, buffer in zip(outputs, buffers)]
        answers.append({"error": result} if result else
                       {"value": values[0] if len(values) == 1 else values})
    return answers


def context(device=0):
    cuda, handle = load("libcuda.so.1"), c_void_p()
    return (cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(byref(handle), device)
            or cuda.cuCtxSetCurrent(handle))


def hold_context(device=0):
    """Prints the result, and keeps the context until stdin ends."""
    print(context(device), flush=True)
    sys.stdin.read()


def listed_pids():
    nvml, device, count = load("libnvidia-ml.so.1"), c_void_p(), c_uint(8)
    entries = ctypes.create_string_buffer(24 * 8)
    assert nvml.nvmlInit_v2() == 0 and nvml.nvmlDeviceGetHandleByIndex_v2(0, byref(device)) == 0
    assert nvml.nvmlDeviceGetComputeRunningProcesses_v3(device, byref(count), entries) == 0
    return [struct.unpack_from("I", entries, 24 * i)[0] for i in range(count.value)]


def all_reduce(rank, ranks, kind, operation, values, repeats=1):
    """Rank 0 prints the communicator's id, which the others read. Gives the result or the error."""
    cuda, nccl = load("libcuda.so.1"), load("libnccl.so.2")
    nccl.ncclGetLastError.restype = c_char_p
    unique, comm, memory = UniqueId(), c_void_p(), c_uint64()
    assert context() == 0
    if rank == 0:
        assert nccl.ncclGetUniqueId(byref(unique)) == 0
        print(bytes(unique).hex(), flush=True)
    else:
        unique = UniqueId.from_buffer_copy(bytes.fromhex(input()))
    code, letter = TYPES[kind]
    count = len(values) * repeats
    data = ctypes.create_string_buffer(struct.pack(f"{count}{letter}", *values * repeats))
    size = c_size_t(len(data))
    assert cuda.cuMemAlloc_v2(byref(memory), size) == cuda.cuMemcpyHtoD_v2(memory, data, size) == 0
    error = (nccl.ncclCommInitRank(byref(comm), ranks, unique, rank)
             or nccl.ncclAllReduce(memory, memory, c_size_t(count), code, operation, comm, None))
    if error:
        return {"error": error, "warning": nccl.ncclGetLastError(None).decode()}
    assert cuda.cuMemcpyDtoH_v2(data, memory, size) == 0
    return struct.unpack_from(f"{count}{letter}", data)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*map(json.loads, sys.argv[2:]))))
