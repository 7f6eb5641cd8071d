"""Fits a model with the default trainer, and prints: rank, world size, device."""

import os

import lightning
import torch


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch, index):
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

    def on_train_end(self):
        print("result", self.global_rank, self.trainer.world_size, self.device.type)


# Lightning counts GPUs by itself, but takes one CPU unless it is told otherwise.
devices = "auto" if torch.cuda.is_available() else int(os.environ["LOCAL_WORLD_SIZE"])
trainer = lightning.Trainer(devices=devices, max_epochs=1, barebones=True)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(8, 4)))
