"""Runs `step.c` behind the interface of batched MuJoCo. MuJoCo still compiles the model."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path

import mujoco
import numpy as np
import torch
from torch import Tensor
from typing_extensions import override

from realward_hardware.channels import Array
from realward_sim.engines.mujoco_engine import Engine
from realward_sim.interfaces import native
from realward_sim.legged.robot import LeggedRobot
from realward_sim.legged.settings import Walking
from realward_sim.legged.terrain import Terrain

VECTOR = "vector"  # its name as a back end
_DERIVED = ("body_invweight0", "dof_invweight0")  # from the masses, by mj_setConst
_IMPEDANCES = (1e-4, 0.9999)  # mjMINIMP and mjMAXIMP
_LEAST_FRICTION = 1e-5  # mjMINMU


def can_step(robot: LeggedRobot, task: Walking, terrain: Terrain) -> bool:
    """Return whether the kernel covers this case: flat ground, no dry friction, and like legs only.

    One Go2 or G1 leg is like another in its numbers of joints and of spheres on the foot.
    """
    skeleton = robot.skeleton
    spheres = {sum(s.is_foot for s in skeleton.links[leg[-1]].shapes) for leg in skeleton.legs}
    like_legs = len(spheres) == len({len(leg) for leg in skeleton.legs}) == 1
    plain = terrain.is_flat and task.randomisation.joint_friction is None
    return plain and like_legs and not skeleton.upper_body


class VectorEngine(Engine):
    """Steps `mjcf.training_model` in float32, where `can_step` allows it."""

    def __init__(self, model: mujoco.MjModel, worlds: int) -> None:
        super().__init__(model, torch.device("cpu"))
        self.qpos = self._rest_pose.repeat(worlds, 1)
        self.qvel = torch.zeros(worlds, model.nv)
        self.qacc_warmstart = torch.zeros(worlds, model.nv)
        self.ctrl = torch.zeros(worlds, model.nu)
        self.sensordata = torch.zeros(worlds, model.nsensordata)
        self._fields: dict[str, Array] = {}
        legs = model.nsite // 2  # a foot's and a knee's
        sizes = {
            "LEGS": legs,
            "LINKS": model.nu // legs,
            "SPHERES": (model.ngeom - 1) // legs,
            "KNEE": model.site("knee0").bodyid[0] - 2,
            "SOLVER_ITERATIONS": model.opt.iterations,
            "LINE_SEARCH_ITERATIONS": model.opt.ls_iterations,
        }
        views = ("qpos", "qvel", "qacc_warmstart", "ctrl", "sensordata")
        self._kernel = native.Library(Path(__file__).with_name("step.c"), sizes).kernel(
            "step",
            worlds,
            least_share=64,
            robots=self._packed(),
            seconds=model.opt.timestep,
            gravity=-model.opt.gravity[2],
            steps=1,
            **{name: getattr(self, name) for name in views},
        )

    @override
    def set_model_fields(self, fields: Mapping[str, Array]) -> None:
        self._fields |= fields
        model, data = copy.copy(self.model), mujoco.MjData(self.model)
        derived = {name: self._field(name).copy() for name in _DERIVED}
        given = [(getattr(model, k), v) for k, v in self._fields.items() if k not in _DERIVED]
        for world in range(len(self.qpos)):
            for field, values in given:
                field[:] = values[world]
            mujoco.mj_setConst(model, data)
            for name, values in derived.items():
                values[world] = getattr(model, name)
        self._fields |= derived
        self._kernel.set(robots=self._packed())

    @override
    def live_model_fields(self, names: Sequence[str]) -> dict[str, Tensor]:
        raise NotImplementedError("The kernel reads packed copies. Use set_model_fields.")

    @override
    def step(self, steps: int = 1, wanted: Tensor | None = None) -> None:
        self._advance(steps, wanted)  # NaN stays in its own lane, so nothing needs guarding

    @override
    def state_dict(self) -> dict[str, Tensor]:
        # As MuJoCo's, so that a machine without a compiler can go on from it.
        return {name: value.double() for name, value in super().state_dict().items()}

    def _advance(self, steps: int, wanted: Tensor | None) -> None:
        self._kernel(steps=steps)

    def _field(self, name: str) -> Array:
        """A field of the model, with a row for each world."""
        shared = getattr(self.model, name)
        return self._fields.get(name, np.broadcast_to(shared, (len(self.qpos), *shared.shape)))

    def _packed(self) -> Array:
        """The `Robot` of step.c for each block of worlds: (blocks, members, lanes)."""
        field, worlds, lanes = self._field, len(self.qpos), native.lanes()
        axes = np.zeros((self.model.nbody, 9))
        for matrix, quaternion in zip(axes, self.model.body_iquat, strict=True):
            mujoco.mju_quat2Mat(matrix, quaternion)
        axes = axes.reshape(-1, 3, 3)
        tensors = (axes * field("body_inertia")[:, :, None]) @ axes.transpose(0, 2, 1)
        bodies = _table(field("body_mass"), field("body_ipos"), tensors)[:, 1:]
        hinges = _table(
            field("body_pos")[:, 2:],
            field("jnt_axis")[:, 1:],
            field("dof_armature")[:, 6:],
            field("dof_damping")[:, 6:],
            field("jnt_stiffness")[:, 1:],
            field("qpos_spring")[:, 7:],
            field("actuator_gainprm")[..., 0],
            -field("actuator_biasprm")[..., 1:3],
            field("actuator_forcerange"),
            field("jnt_range")[:, 1:],
            self._softness("jnt", field("dof_invweight0")[:, 6:]),
        )
        friction = field("geom_friction")[:, 1:, 0].clip(min=_LEAST_FRICTION)
        of_the_foot = field("body_invweight0")[:, self.model.geom_bodyid[1:], 0]
        softness = self._softness("geom", of_the_foot * 2 * friction**2 * (1 + friction**2))
        spheres = _table(field("geom_pos")[:, 1:], field("geom_size")[:, 1:, 0], friction, softness)
        sites = [self.model.site(f"foot{leg}").id for leg in range(self.model.nsite // 2)]
        parts = (bodies, hinges, spheres, field("site_pos")[:, sites])
        rows = np.concatenate([part.reshape(worlds, -1) for part in parts], axis=1)
        blocks = np.pad(rows, ((0, -worlds % lanes), (0, 0))).reshape(-1, lanes, rows.shape[1])
        return np.ascontiguousarray(blocks.transpose(0, 2, 1), np.float32)

    def _softness(self, owner: str, inverse_mass: Array) -> Array:
        """The `Softness` of each hinge or sphere: all but the base's joint, or the ground."""
        impedance, reference = (self._field(f"{owner}_{n}")[:, 1:] for n in ("solimp", "solref"))
        ends = impedance[..., :2].clip(*_IMPEDANCES)
        seconds = reference[..., 0].clip(min=2 * self.model.opt.timestep)
        stiffness = 1 / (ends[..., 1] * seconds * reference[..., 1]) ** 2
        damping = 2 / (ends[..., 1] * seconds)
        return _table(ends, impedance[..., 2], stiffness, damping, inverse_mass)


def _table(*columns: Array) -> Array:
    """Join (worlds, items, ...) arrays into (worlds, items, members)."""
    return np.concatenate([c.reshape(*c.shape[:2], -1) for c in columns], axis=2)
