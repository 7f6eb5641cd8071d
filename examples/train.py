"""An ordinary PyTorch script for torchrun, which knows nothing of gpulaunch.

docs/walkthrough.md runs it. Without CUDA it trains on the CPU.
"""

import argparse
import os
import time

import torch
import torch.distributed as dist

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, default=0.1)
parser.add_argument("--steps", type=int, default=100)
parser.add_argument("--fault", choices=["label", "loader"], help="go wrong on rank 1")
args = parser.parse_args()
rank = int(os.environ["RANK"])


class Samples(torch.utils.data.Dataset):
    def __len__(self) -> int:
        return 32 * args.steps

    def __getitem__(self, index: int) -> tuple:
        fault = args.fault if rank == 1 and index == 200 else None
        if fault == "loader":
            time.sleep(3600)  # As when a file server stops answering.
        features = torch.randn(10)
        return features, 12 if fault == "label" else int(features.argmax())


def main() -> None:
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(10, 10).to(device))
    optimizer = torch.optim.SGD(model.parameters(), lr=args.lr)
    loader = torch.utils.data.DataLoader(Samples(), batch_size=32, num_workers=1)
    for step, (features, labels) in enumerate(loader, 1):
        loss = torch.nn.functional.cross_entropy(model(features.to(device)), labels.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        dist.all_reduce(loss.detach())
        if rank == 0 and step % 50 == 0:
            print(f"step {step}: loss {loss.item() / dist.get_world_size():.3f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
