"""Prints: rank, world size, whether it is the local main process, the sum of ranks, device."""

import torch
from accelerate import Accelerator

accelerator = Accelerator(cpu=not torch.cuda.is_available())
total = accelerator.reduce(torch.tensor(accelerator.process_index + 1, device=accelerator.device))
print("result", accelerator.process_index, accelerator.num_processes,
      accelerator.is_local_main_process, total.item(), accelerator.device.type)
accelerator.end_training()
