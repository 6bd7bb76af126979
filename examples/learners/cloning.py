"""A learner from outside Realward: behaviour cloning from a recording, with no simulator."""

from pathlib import Path
from typing import Annotated

import torch
from pydantic import PositiveFloat, PositiveInt

from realward import registry
from realward_policies.algorithms.learner import AlgoSettings, Learner, mean_metrics, optimiser_step
from realward_policies.data.dataset import Dataset, recorded_episodes
from realward_sim.interfaces import InputPath


class CloningSettings(AlgoSettings):
    dataset: Annotated[str, InputPath()]  # a run keeps a copy of the file
    batch_size: PositiveInt
    updates: PositiveInt
    learning_rate: PositiveFloat
    needs = ("mode", "loss")
    uses_reward = False

    def needs_simulator(self, model, pretrained):
        return False

    def build(self, context, seed):
        return Cloning(self, context, seed)


class Cloning(Learner):
    saved = ("optimiser",)

    def __init__(self, settings, context, seed):
        super().__init__(context, seed)
        self.settings, self.network = settings, self.policy.network
        self.dataset = Dataset(context, recorded_episodes(Path(settings.dataset), self.policy))
        self.network.normaliser.update(self.dataset.column("actor_input"))
        self.optimiser = torch.optim.Adam(self.network.parameters(), settings.learning_rate)

    def iterate(self, progress):
        return mean_metrics("cloning", [self.update() for _ in range(self.settings.updates)])

    def update(self):
        batch = self.dataset.sample(self.settings.batch_size, self.random)
        outputs = self.dataset.outputs(self.network, batch)
        loss = self.network.head.loss(outputs, batch["action"]).mean()
        optimiser_step(self.optimiser, loss)
        self.context.env_steps += self.settings.batch_size
        return {"loss": loss.detach()}


registry.register("algo", "cloning", CloningSettings)
