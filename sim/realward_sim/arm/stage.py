"""Layouts as tensors, and the channels that a set of them gives."""

import functools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from realward_hardware.robots import arm
from realward_hardware.sentences import SentenceEncoder
from realward_sim.arm.cameras import Cameras
from realward_sim.arm.channels import OnDemand
from realward_sim.arm.judge import objects_in
from realward_sim.arm.kinematics import Pose
from realward_sim.arm.layouts import Layout, Layouts
from realward_sim.arm.model import BOWL, ZONE, physics_steps, scene_spec
from realward_sim.arm.settings import SKILLS, ArmSettings, Tabletop
from realward_sim.interfaces import Tensors
from realward_sim.interfaces.trials import SKILL, TOOL

GPU_BATCH = 1024  # scenes rendered at once
REMEMBERED = 8192  # sentences


class Stage:
    """The model, layouts, cameras and sentence encoder that all worlds of a task share."""

    def __init__(self, robot: ArmSettings, settings: Tabletop, device: torch.device) -> None:
        self.robot, self.settings, self.device = robot, settings, device
        self.model = scene_spec(robot.mounted).compile()
        self.model.opt.timestep = 1 / settings.rate_hz / physics_steps(settings.rate_hz)
        self.layouts = Layouts(self.model, settings, robot.mounted)
        self.encoder = SentenceEncoder(settings.encoder)
        self._embedding = functools.lru_cache(REMEMBERED)(lambda x: self.encoder.encode([x])[0])
        self._images = [arm.image_channel(n, c.pixels) for n, c in robot.mounted.items()]

    @functools.cached_property
    def cameras(self) -> Cameras:
        """The renderer, which is made on first use."""
        return Cameras(self.model, GPU_BATCH, self.device)

    def tensor(self, values: object) -> Tensor:
        """Return `values` as float32 on the device."""
        return torch.tensor(np.asarray(values), dtype=torch.float32, device=self.device)

    def rows(self, layouts: Sequence[Layout]) -> dict[str, Tensor]:
        """Return a row for each layout, with its constants and its first `qpos`."""
        fields = [
            {"qpos": x.qpos, "mocap_pos": x.mocap_pos, "mocap_quat": x.mocap_quat}
            | x.physics
            | x.looks
            for x in layouts
        ]
        rows = {name: self.tensor([row[name] for row in fields]) for name in fields[0]}
        rows["skill"] = self.tensor([SKILLS.index(x.skill) for x in layouts]).long()
        rows["named"] = self.tensor([x.named for x in layouts]).long()
        rows[arm.INSTRUCTION.name] = self.tensor([self._embedding(x.instruction) for x in layouts])
        texts = np.stack([arm.text_as_channel(x.instruction) for x in layouts])
        return rows | {arm.INSTRUCTION_TEXT.name: torch.from_numpy(texts).to(self.device)}

    def channels(self, rows: Tensors, **more: Tensor) -> OnDemand:
        """Return the channels of these rows, which must not change until those are read."""
        qpos, skill = rows["qpos"], rows["skill"]
        each = torch.arange(len(qpos), device=self.device)
        named = objects_in(qpos)[each, rows["named"]]
        goals = torch.stack([named, rows["mocap_pos"][:, ZONE], rows["mocap_pos"][:, BOWL]], dim=1)
        ready = {
            **{c.name: rows[c.name] for c in (arm.INSTRUCTION, arm.INSTRUCTION_TEXT)},
            arm.JOINT_POSITION.name: qpos[:, :6],
            "named_object": named,
            "destination": goals[each, skill],
            SKILL.name: functional.one_hot(skill, len(SKILLS)).float(),
            **more,
        }

        def tool() -> Tensors:
            return {TOOL.name: self.tensor(Pose.of(qpos[:, :6].cpu().numpy()).tool)}

        def images() -> Tensors:
            if not self.settings.blind:
                return self.cameras.render(rows)
            black = functools.partial(torch.zeros, dtype=torch.uint8, device=self.device)
            return {c.name: black(len(qpos), *c.shape) for c in self._images}

        return OnDemand(ready, {TOOL.name: tool} | {c.name: images for c in self._images})
