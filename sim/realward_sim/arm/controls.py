"""What the viewer's user may change at an arm's table."""

import re
from collections.abc import Sequence

import numpy as np
import torch

from realward_hardware.instructions import skill_asked
from realward_hardware.robots import arm
from realward_sim.arm.layouts import COLOURS
from realward_sim.arm.model import SHAPES, geoms_of
from realward_sim.arm.settings import SKILLS, filled
from realward_sim.arm.stage import Stage
from realward_sim.arm.terms import Arms, ArmState
from realward_sim.interfaces import Tensors
from realward_sim.interfaces.controls import Hook, Push, Slider, Text

_SYNONYMS = {"violet": "purple", "crimson": "red", "scarlet": "red"}
_TABLE_AXES = (("away", "closer"), ("left", "right"))


def hooks(env: Arms, stage: Stage, state: ArmState, world: int) -> list[Hook]:
    """Return the instruction, a push on the named object, and the objects' mass and friction."""
    model, engine = stage.model, env.engine
    bodies, geoms = [model.body(name).id for name in SHAPES], geoms_of(model, *SHAPES)
    friction = engine.live_model_fields(["geom_friction"])["geom_friction"]
    factors = np.ones(state.num_envs)

    def push(change: Sequence[float]) -> None:
        first = 6 + 6 * int(state.named[world])
        state.qvel[world, first : first + 2] += state.constant(*change)

    def set_friction(value: float) -> None:
        friction[world, geoms, 0] = value

    def set_mass(factor: float) -> None:
        if factors[world] != factor:  # remaking the model is slow
            factors[world] = factor
            growth = np.ones((state.num_envs, model.nbody))
            growth[:, bodies] = factors[:, None]
            inertia = model.body_inertia * growth[..., None]
            mass = model.body_mass * growth
            engine.set_model_fields({"body_mass": mass, "body_inertia": inertia})

    def instruct(sentence: str) -> Tensors:
        _instruct(env.rows, stage, state, world, sentence)
        return {c.name: env.rows[c.name] for c in (arm.INSTRUCTION, arm.INSTRUCTION_TEXT)}

    hint = "Name an object by its colour. {colour} and {shape} stand for those of a random one."
    return [
        Hook(Text("instruction", hint), instruct, lambda: _instruction(env.rows, world)),
        Hook(Push("object_velocity", 0.5, "m/s", _TABLE_AXES), push),
        Hook(Slider("object_mass", 0.2, 50.0, "times"), set_mass, lambda: float(factors[world])),
        Hook(
            Slider("object_friction", 0.1, 2.0),
            set_friction,
            lambda: float(friction[world, geoms, 0].mean()),
        ),
    ]


def _instruction(rows: Tensors, world: int) -> str:
    return arm.text_of(rows[arm.INSTRUCTION_TEXT.name][world].cpu().numpy())


def _instruct(rows: Tensors, stage: Stage, state: ArmState, world: int, sentence: str) -> None:
    """Give a world this instruction and a whole episode's time, and judge it by what it asks."""
    tints = rows["geom_rgba"][world, geoms_of(stage.model, *SHAPES), :3]
    nearest = torch.cdist(tints, stage.tensor(list(COLOURS.values()))).argmin(dim=1)
    colours, named = [list(COLOURS)[index] for index in nearest.tolist()], int(rows["named"][world])
    text = filled(sentence, colours[named], SHAPES[named])
    if text == _instruction(rows, world):
        return
    rows[arm.INSTRUCTION_TEXT.name][world] = torch.from_numpy(arm.text_as_channel(text))
    rows[arm.INSTRUCTION.name][world] = stage.tensor(stage.encoder.encode([text])[0])
    words = {_SYNONYMS.get(word, word) for word in re.findall(r"\w+", text.casefold())}
    rows["named"][world] = next((i for i, colour in enumerate(colours) if colour in words), named)
    if (skill := skill_asked(text)) in SKILLS:
        rows["skill"][world] = SKILLS.index(skill)
    state.steps[world] = 0
    state.refresh()
