"""Opens the viewer as its command does, for a test that moves it on frame by frame."""

import contextlib

import torch

from helpers import ROOT
from realward import registry
from realward.experiment.keys import Keys
from realward.workflows import view

PENDULUM = ("plugins=[aeropendulum]", "experiment=aeropendulum", "policy=viewing:HoldKnob")


class HoldKnob:
    """Holds the example's pendulum at its knob's angle, if it weighs about 62 g."""

    def start(self, num_envs):
        pass

    def forget(self, worlds):
        pass

    def act(self, seen):
        knob, spring = seen["knob"], 0.3 * (seen["knob"] - seen["angle"]) - 0.15 * seen["rate"]
        return {"throttle": 0.062 * 9.81 / 0.6 * torch.sin(knob) + spring}


def offer_pendulum(monkeypatch):
    """Let `plugins=` find the example, in a registry that forgets it afterwards."""
    monkeypatch.syspath_prepend(ROOT / "examples/aeropendulum")
    registry.families()
    for name in ("_FAMILIES", "_LOADED"):
        monkeypatch.setattr(registry, name, dict(getattr(registry, name)))
    monkeypatch.setattr(registry, "_KINDS", {k: dict(v) for k, v in registry._KINDS.items()})


@contextlib.contextmanager
def opened(*words):
    with view.opened(view.parse(Keys.parse([*map(str, words), "port=0"]))) as viewer:
        yield viewer


def hook(world, name):
    return next(each for each in world.hooks if each.control.name == name)
