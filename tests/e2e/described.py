"""Parts of machine files, for the tests of the checks."""

NODES = [{"path": "/dev/nvidiactl"}, {"path": "/dev/nvidia0"}]
DENIED = [{"path": node["path"], "error": 1} for node in NODES]
RDMA = [{"device": "mlx5_0"}]
INTERFACES = [
    {"name": "lo", "addresses": ["127.0.0.1/8"]},
    {"name": "br-5f2c", "addresses": ["172.18.0.1/16"]},
    {"name": "veth91a", "addresses": ["fe80::1/64"]},
    {"name": "eno1", "addresses": ["10.1.0.5/24"], "default_route": True},
]
TWO_NODES = {"SLURM_JOB_NUM_NODES": "2"}
TRAINER = {"pid": 4200, "user": "ml", "command": "python old.py"}


def fault(call, code):
    return {"faults": [{"call": call, "error": code}]}


def second_gpu(**health):
    return {"gpus": [{}, {"health": health}]}


def libcuda(folder):
    return {
        "libraries": {"libcuda.so.1": {"path": f"{folder}/libcuda.so.1", "search_entry": folder}}
    }
