"""A small DDP training: ddp.py BACKEND [CHECKPOINT STEP_AT_WHICH_RANK_1_IS_KILLED]."""

import os
import signal
import sys

import torch
import torch.distributed as dist

backend, *failure = sys.argv[1:]
device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if backend == "nccl" else "cpu"
if backend == "nccl":
    torch.cuda.set_device(device)
dist.init_process_group(backend)
rank = dist.get_rank()

torch.manual_seed(0)
module = torch.nn.Linear(8, 1).to(device)
first = 0
if failure and os.path.exists(failure[0]):
    first, weights = torch.load(failure[0])
    module.load_state_dict(weights)
model = torch.nn.parallel.DistributedDataParallel(module)

for step in range(first, 10):
    if failure and rank == 1 and first == 0 and step == int(failure[1]):
        os.kill(os.getpid(), signal.SIGKILL)
    inputs = torch.randn(16, 8, generator=torch.manual_seed(100 * step + rank)).to(device)
    loss = (model(inputs) - inputs.sum(1, keepdim=True)).square().mean()
    model.zero_grad()
    loss.backward()
    with torch.no_grad():
        for parameter in module.parameters():
            parameter -= 0.05 * parameter.grad
    if failure and rank == 0:
        torch.save((step + 1, module.state_dict()), failure[0])
    dist.barrier()

if rank == 0:
    print(f"world {dist.get_world_size()} from step {first} loss {loss.item():.9f}")
dist.destroy_process_group()
