"""Data-parallel training that saves checkpoints, and goes on from the last one.

    gpulaunch --max-restarts 3 --restart-on machine python resume.py checkpoint.pt

gpulaunch starts the ranks again after a failure, but saves nothing for them. Three things here make
a restart end with the weights of an undisturbed run: a checkpoint is whole or absent, it holds the
optimizer's state too, and a step's batch depends only on the step and the rank.
"""

import argparse
import hashlib
import os
import signal
from pathlib import Path

import torch
import torch.distributed as dist


def save(state: dict[str, object], path: Path) -> None:
    draft = path.with_suffix(".tmp")
    with open(draft, "wb") as file:
        torch.save(state, file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def make_batch(step: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    generator = torch.Generator().manual_seed(step * dist.get_world_size() + dist.get_rank())
    inputs = torch.randn(64, 16, generator=generator).to(device)
    return inputs, inputs.sin().sum(1, keepdim=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a small model, with checkpoints.")
    parser.add_argument("checkpoint", type=Path, help="in a folder that all nodes share")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--save-every", type=int, default=100)
    args = parser.parse_args()

    # The scheduler's warning of its time limit.
    warnings = []
    signal.signal(signal.SIGUSR1, lambda number, _: warnings.append(number))

    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["GPULAUNCH_DEVICE"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    is_first = dist.get_rank() == 0

    torch.manual_seed(0)
    layers = [torch.nn.Linear(16, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1)]
    model = torch.nn.Sequential(*layers).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    step = 0
    if args.checkpoint.exists():
        state = torch.load(args.checkpoint, map_location=device)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        step = state["step"]
        if is_first:
            print(f"resumed at step {step}")

    parallel = torch.nn.parallel.DistributedDataParallel(model)
    must_stop = torch.zeros(1, device=device)
    while step < args.steps and not must_stop.item():
        inputs, targets = make_batch(step, device)
        loss = torch.nn.functional.mse_loss(parallel(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        step += 1

        # A signal reaches the ranks at different moments, and all must stop at the same step.
        dist.all_reduce(must_stop.fill_(len(warnings)))
        if is_first and (step % args.save_every == 0 or step == args.steps or must_stop.item()):
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
            save(state, args.checkpoint)
            print(f"saved step {step}, loss {loss.item():.4f}")

    if is_first:
        weights = torch.nn.utils.parameters_to_vector(model.parameters()).tolist()
        print(f"ended at step {step}, weights {hashlib.sha256(repr(weights).encode()).hexdigest()}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
