"""Merges a compiled model's bodies into one link per driven joint, in the base frame."""

from collections.abc import Mapping

import mujoco
import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_sim.interfaces.mujoco_scene import body_names
from realward_sim.legged.couplings import joint_drives, joints_above
from realward_sim.legged.skeleton import Joint, Link, Shape

_PRIMITIVES = {
    int(mujoco.mjtGeom.mjGEOM_SPHERE): ("sphere", 1),
    int(mujoco.mjtGeom.mjGEOM_CAPSULE): ("capsule", 2),
    int(mujoco.mjtGeom.mjGEOM_CYLINDER): ("cylinder", 2),
    int(mujoco.mjtGeom.mjGEOM_BOX): ("box", 3),
}
_CONTACT = ("condim", "friction", "solref", "solimp", "priority", "margin")
LEAST_MASS = 1e-4  # kg, for a link between two joints of one body


class Parts:
    """A model's geometry and masses in the base frame.

    The driven joints are at zero. The others are as near to where the file starts them as their
    limits allow.
    """

    def __init__(self, model: mujoco.MjModel, base: int, driven: list[int]) -> None:
        self._model, self._data, self._base = model, mujoco.MjData(model), base
        self.notes: list[str] = []
        limited = model.jnt_limited & (model.jnt_type != mujoco.mjtJoint.mjJNT_BALL)
        held = model.jnt_qposadr[limited]
        self._data.qpos[held] = self._data.qpos[held].clip(*model.jnt_range[limited].T)
        self._data.qpos[model.jnt_qposadr[driven]] = 0
        mujoco.mj_kinematics(model, self._data)
        self._origin = self._data.xpos[base].copy()
        self._frame = self._data.xmat[base].reshape(3, 3).T.copy()  # world to base

    def turn(self, frame: Array) -> None:
        """Rotate the base frame; the rows of `frame` are the new axes in the old frame."""
        self._frame = frame @ self._frame

    def anchor(self, joint: int) -> Array:
        """Return a joint's position in the base frame."""
        return self._point(self._data.xanchor[joint])

    def axis(self, joint: int) -> Array:
        """Return a joint's axis in the base frame."""
        return self._frame @ self._data.xaxis[joint]

    def position(self, joint: int) -> float:
        """Return the angle or displacement at which a joint is held; 0 for a ball joint."""
        is_ball = self._model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_BALL
        return 0.0 if is_ball else float(self._data.joint(joint).qpos[0])

    def joint_name(self, joint: int) -> str:
        """Return a joint's name, or one made from its index if it has none."""
        return str(self._model.joint(joint).name or f"joint_{joint}")

    def links(
        self, chains: list[list[int]], upper: list[int], lost_meshes: Mapping[int, str]
    ) -> tuple[list[Link], list[list[int]]]:
        """Return the base's link and one for each driven joint, and each leg's link numbers."""
        model, order = self._model, [joint for chain in (*chains, upper) for joint in chain]
        legs = [[order.index(joint) + 1 for joint in chain] for chain in chains]
        parents = {}
        for number, own_joint in enumerate(order, 1):
            above = [j for j in joints_above(model, model.jnt_bodyid[own_joint]) if j in order]
            nearest = max((j for j in above if j < own_joint), default=None)
            parents[number] = 0 if nearest is None else order.index(nearest) + 1
        owner: dict[int, int] = {}  # link by body; MuJoCo numbers parents before children
        for body in np.flatnonzero(model.body_rootid == model.body_rootid[self._base]).tolist():
            own = [number for number, j in enumerate(order, 1) if model.jnt_bodyid[j] == body]
            owner[body] = own[-1] if own else owner.get(model.body_parentid[body], 0)
        links, shapeless, names = [], [], body_names(model)
        for number, joint in enumerate([None, *order]):
            bodies = [body for body, link in owner.items() if link == number]
            origin = np.zeros(3) if joint is None else self.anchor(joint)
            hinge = None if joint is None else self._joint(joint)
            shapes = self.shapes(bodies)
            masses = self.masses(bodies, origin, shapes)
            lost = next((lost_meshes[body] for body in bodies if body in lost_meshes), None)
            links.append(Link(parents.get(number, 0), origin, hinge, *masses, shapes, lost))
            links[-1].frames = {names[body]: self._placed(body) for body in bodies}
            if self._lacks_inertia(bodies):
                shapeless.append(hinge.name if hinge else "the base")
        if shapeless:
            self.notes.append(
                f"Inertia is missing, and is taken from the shape, at: {', '.join(shapeless)}."
            )
        if sum(link.mass for link in links) < 0.01:
            raise InputError("it has no mass. Give its links inertial elements.")
        return links, legs

    def _point(self, world: Array) -> Array:
        return np.asarray(self._frame @ (world - self._origin))

    def _placed(self, body: int) -> tuple[Array, Array]:
        return self._point(self._data.xpos[body]), self._frame @ self._data.xmat[body].reshape(3, 3)

    def _joint(self, joint: int) -> Joint:
        model, dof = self._model, self._model.jnt_dofadr[joint]
        low, high = model.jnt_range[joint].tolist()
        motors = [number for number, driven in joint_drives(model).items() if driven == joint]

        def with_motors(key: str) -> float:
            """A rotor's inertia and damping reach the joint times the gear squared."""
            rotors = getattr(model, f"actuator_{key}", np.zeros(model.nu))[motors]  # newer MuJoCo's
            geared = rotors @ model.actuator_gear[motors, 0] ** 2
            return float(getattr(model, f"dof_{key}")[dof] + geared)

        return Joint(
            self.joint_name(joint),
            self.axis(joint),
            (low, high) if model.jnt_limited[joint] else None,
            self._torque_limit(joint, motors),
            with_motors("armature"),
            with_motors("damping"),
            float(model.dof_frictionloss[dof]),
            float(model.jnt_stiffness[joint]),
            float(model.qpos_spring[model.jnt_qposadr[joint]]),
        )

    def _torque_limit(self, joint: int, motors: list[int]) -> float | None:
        """The least of the bounds, either way, of the joint and its motors."""
        model = self._model
        ranges = [model.jnt_actfrcrange[joint]] if model.jnt_actfrclimited[joint] else []
        for motor in map(model.actuator, motors):
            if motor.forcelimited.any():
                ranges.append(motor.gear[0] * motor.forcerange)
            if motor.ctrllimited.any() and motor.biastype[0] == mujoco.mjtBias.mjBIAS_NONE:
                ranges.append(motor.gear[0] * motor.gainprm[0] * motor.ctrlrange)
        return min((float(bound) for bound in np.abs(ranges).flat if bound > 0), default=None)

    def shapes(self, bodies: list[int]) -> list[Shape]:
        """Return the bodies' collision shapes; a mesh or an ellipsoid becomes its bounding box."""
        model, shapes = self._model, []
        collides = (model.geom_contype | model.geom_conaffinity) > 0
        collides[np.concatenate([model.pair_geom1, model.pair_geom2])] = True
        for geom in np.flatnonzero(np.isin(model.geom_bodyid, bodies) & collides).tolist():
            rotation = self._frame @ self._data.geom_xmat[geom].reshape(3, 3)
            position, size = self._point(self._data.geom_xpos[geom]), model.geom_size[geom]
            hull = None
            if int(model.geom_type[geom]) not in _PRIMITIVES:
                hull = position + _surface(model, geom) @ rotation.T
                box = model.geom_aabb[geom]
                position, size = position + rotation @ box[:3], box[3:]
            kind, sizes = _PRIMITIVES.get(int(model.geom_type[geom]), ("box", 3))
            contact = {key: getattr(model, f"geom_{key}")[geom].tolist() for key in _CONTACT}
            names = model.geom(geom).name, model.body(model.geom_bodyid[geom]).name
            shapes.append(
                Shape(kind, size[:sizes].copy(), position, rotation, contact, names, hull=hull)
            )
        return shapes

    def _lacks_inertia(self, bodies: list[int]) -> bool:
        """Whether the bodies have mass but no inertia, which some files leave to the engine."""
        mass = self._model.body_mass[bodies].sum()
        return bool(mass >= LEAST_MASS and self._model.body_inertia[bodies].sum() < mass * 1e-7)

    def masses(
        self, bodies: list[int], origin: Array, shapes: list[Shape]
    ) -> tuple[float, Array, Array]:
        """Return the bodies' total mass, centre of mass, and inertia about that centre."""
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
        if self._lacks_inertia(bodies):
            own = mass * _box_inertia(shapes)
        return mass, centre, own + shifted


def _surface(model: mujoco.MjModel, geom: int) -> Array:
    """Points on a mesh or an ellipsoid, in its own frame."""
    if model.geom_type[geom] != mujoco.mjtGeom.mjGEOM_ELLIPSOID:
        start, count = (
            x[model.geom_dataid[geom]] for x in (model.mesh_vertadr, model.mesh_vertnum)
        )
        return np.asarray(model.mesh_vert[start : start + count], float)
    around, down = (
        x.ravel() for x in np.meshgrid(np.radians(range(0, 360, 5)), np.radians(range(0, 181, 5)))
    )
    ball = np.sin(down) * np.cos(around), np.sin(down) * np.sin(around), np.cos(down)
    return np.asarray(np.stack(ball, axis=1) * model.geom_size[geom])


def _box_inertia(shapes: list[Shape]) -> Array:
    """The inertia per kg of a solid box around the largest shape."""
    if not shapes:
        return np.eye(3) * 1e-4
    shape = max(shapes, key=lambda shape: shape.size.max())
    half = shape.size if shape.type == "box" else shape.size[[0, 0, -1]]
    return np.asarray(shape.rotation @ np.diag((half @ half - half**2) / 3) @ shape.rotation.T)
