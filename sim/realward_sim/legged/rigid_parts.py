"""Merges a compiled model's bodies into one link per leg joint, in the base frame."""

import logging

import mujoco
import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_sim.legged.skeleton import Joint, Link, Shape

_PRIMITIVES = {
    int(mujoco.mjtGeom.mjGEOM_SPHERE): ("sphere", 1),
    int(mujoco.mjtGeom.mjGEOM_CAPSULE): ("capsule", 2),
    int(mujoco.mjtGeom.mjGEOM_CYLINDER): ("cylinder", 2),
    int(mujoco.mjtGeom.mjGEOM_BOX): ("box", 3),
}
_CONTACT = ("condim", "friction", "solref", "solimp", "priority", "margin")
LEAST_MASS = 1e-4  # kg, for a link between two joints of one body
_log = logging.getLogger(__name__)


class Parts:
    """The model with its leg joints at zero, and its other joints where the file starts them."""

    def __init__(self, model: mujoco.MjModel, base: int, leg_joints: list[int]) -> None:
        self._model, self._data, self._base = model, mujoco.MjData(model), base
        self._data.qpos[model.jnt_qposadr[leg_joints]] = 0
        mujoco.mj_kinematics(model, self._data)
        self._origin = self._data.xpos[base].copy()
        self._frame = self._data.xmat[base].reshape(3, 3).T.copy()  # world to base

    def turn(self, frame: Array) -> None:
        self._frame = frame @ self._frame

    def anchor(self, joint: int) -> Array:
        return self._point(self._data.xanchor[joint])

    def axis(self, joint: int) -> Array:
        return self._frame @ self._data.xaxis[joint]

    def joint_name(self, joint: int) -> str:
        return str(self._model.joint(joint).name or f"joint_{joint}")

    def links(self, chains: list[list[int]]) -> tuple[list[Link], list[list[int]]]:
        model, order = self._model, [joint for chain in chains for joint in chain]
        legs = [[order.index(joint) + 1 for joint in chain] for chain in chains]
        parents = {link: above for leg in legs for above, link in zip([0, *leg], leg, strict=False)}
        owner: dict[int, int] = {}  # link by body; MuJoCo numbers parents before children
        for body in np.flatnonzero(model.body_rootid == model.body_rootid[self._base]).tolist():
            own = [number for number, j in enumerate(order, 1) if model.jnt_bodyid[j] == body]
            owner[body] = own[-1] if own else owner.get(model.body_parentid[body], 0)
        links = []
        for number, joint in enumerate([None, *order]):
            bodies = [body for body, link in owner.items() if link == number]
            origin = np.zeros(3) if joint is None else self.anchor(joint)
            hinge = None if joint is None else self._joint(joint)
            shapes = self._shapes(bodies)
            masses = self._masses(bodies, origin, shapes, hinge.name if hinge else "the base")
            links.append(Link(parents.get(number, 0), origin, hinge, *masses, shapes))
        if sum(link.mass for link in links) < 0.01:
            raise InputError("it has no mass. Give its links inertial elements.")
        return links, legs

    def _point(self, world: Array) -> Array:
        return np.asarray(self._frame @ (world - self._origin))

    def _joint(self, joint: int) -> Joint:
        model, dof = self._model, self._model.jnt_dofadr[joint]
        low, high = model.jnt_range[joint].tolist()
        return Joint(
            self.joint_name(joint),
            self.axis(joint),
            (low, high) if model.jnt_limited[joint] else None,
            self._torque_limit(joint),
            *(
                float(getattr(model, f"dof_{k}")[dof])
                for k in ("armature", "damping", "frictionloss")
            ),
        )

    def _torque_limit(self, joint: int) -> float | None:
        model = self._model
        limits = [model.jnt_actfrcrange[joint, 1]] * int(model.jnt_actfrclimited[joint])
        drives = (model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT) & (
            model.actuator_trnid[:, 0] == joint
        )
        for motor in (model.actuator(index) for index in np.flatnonzero(drives).tolist()):
            gear = abs(motor.gear[0])
            if motor.forcelimited.any():
                limits.append(gear * motor.forcerange.max())
            if motor.ctrllimited.any() and motor.biastype[0] == mujoco.mjtBias.mjBIAS_NONE:
                limits.append(gear * motor.gainprm[0] * motor.ctrlrange.max())
        return min((float(limit) for limit in limits if limit > 0), default=None)

    def _shapes(self, bodies: list[int]) -> list[Shape]:
        """A mesh or an ellipsoid becomes its bounding box."""
        model, shapes = self._model, []
        collides = (model.geom_contype | model.geom_conaffinity) > 0
        collides[np.concatenate([model.pair_geom1, model.pair_geom2])] = True
        for geom in np.flatnonzero(np.isin(model.geom_bodyid, bodies) & collides).tolist():
            rotation = self._frame @ self._data.geom_xmat[geom].reshape(3, 3)
            position, size = self._point(self._data.geom_xpos[geom]), model.geom_size[geom]
            if int(model.geom_type[geom]) not in _PRIMITIVES:
                box = model.geom_aabb[geom]
                position, size = position + rotation @ box[:3], box[3:]
            kind, sizes = _PRIMITIVES.get(int(model.geom_type[geom]), ("box", 3))
            contact = {key: getattr(model, f"geom_{key}")[geom].tolist() for key in _CONTACT}
            names = model.geom(geom).name, model.body(model.geom_bodyid[geom]).name
            shapes.append(Shape(kind, size[:sizes].copy(), position, rotation, contact, names))
        return shapes

    def _masses(
        self, bodies: list[int], origin: Array, shapes: list[Shape], name: str
    ) -> tuple[float, Array, Array]:
        model, mass = self._model, float(self._model.body_mass[bodies].sum())
        if mass < LEAST_MASS:
            return LEAST_MASS, origin, np.eye(3) * LEAST_MASS * 1e-4
        centres = np.array([self._point(self._data.xipos[body]) for body in bodies])
        centre = model.body_mass[bodies] @ centres / mass
        own, shifted = np.zeros((3, 3)), np.zeros((3, 3))
        for body, offset in zip(bodies, centres - centre, strict=True):
            axes = self._frame @ self._data.ximat[body].reshape(3, 3)
            own += axes @ np.diag(model.body_inertia[body]) @ axes.T
            shifted += model.body_mass[body] * (
                offset @ offset * np.eye(3) - np.outer(offset, offset)
            )
        if np.trace(own) < mass * 1e-7:  # some files leave inertia for the engine to work out
            _log.warning("Warning: the link of %s has no inertia; taking it from its shape.", name)
            own = mass * _box_inertia(shapes)
        return mass, centre, own + shifted


def _box_inertia(shapes: list[Shape]) -> Array:
    """Per kg, of a solid box around the largest shape."""
    if not shapes:
        return np.eye(3) * 1e-4
    shape = max(shapes, key=lambda shape: shape.size.max())
    half = shape.size if shape.type == "box" else shape.size[[0, 0, -1]]
    return np.asarray(shape.rotation @ np.diag((half @ half - half**2) / 3) @ shape.rotation.T)
