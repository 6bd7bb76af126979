"""Finds the base, legs and feet in a compiled model, and reduces it to a `Skeleton`."""

import dataclasses
import logging
import re
from collections.abc import Sequence
from pathlib import Path

import mujoco
import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError, suggest
from realward_sim.legged.model_file import compile_model
from realward_sim.legged.rigid_parts import Parts
from realward_sim.legged.skeleton import Link, Shape, Skeleton

FOOT_RADIUS = 0.1  # of a sphere put on a bare shin, as a share of the shin's length
_FRONT = re.compile(r"front|(^|_)(f[lr]|[lr]f)(_|$)", re.IGNORECASE)
_log = logging.getLogger(__name__)


def read_skeleton(
    path: Path,
    leg_count: int,
    *,
    base: str | None = None,
    joints: Sequence[str] | None = None,
    feet: Sequence[str] | None = None,
    up: str | None = None,
    forward: str | None = None,
) -> Skeleton:
    """The keyword arguments override what would be found. Joints outside the legs are locked."""
    model = compile_model(path)
    try:
        root = _base_of(model, base)
        chains = _leg_chains(model, root, leg_count, joints)
        parts = Parts(model, root, [joint for chain in chains for joint in chain])
        parts.turn(_upright_frame(parts, chains, up, forward))
        middle = np.mean([parts.anchor(chain[0]) for chain in chains], axis=0)
        chains.sort(key=lambda chain: _place(parts.anchor(chain[0]) - middle, leg_count))
        links, legs = parts.links(chains)
        _mark_feet(links, legs, feet)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    cone = "elliptic" if model.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC else "pyramidal"
    addresses = model.jnt_qposadr[[joint for chain in chains for joint in chain]]
    keyframe = model.key_qpos[0, addresses].copy() if model.nkey else None
    return Skeleton(links, legs, {"cone": cone, "impratio": model.opt.impratio}, keyframe)


def _place(offset: Array, leg_count: int) -> tuple[bool, bool]:
    return bool(leg_count > 2 and offset[0] < 0), bool(offset[1] < 0)


def _base_of(model: mujoco.MjModel, name: str | None) -> int:
    free = model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE].tolist()
    if not free:
        raise InputError(
            "it has no floating base. Give the trunk a <freejoint/> (MJCF), or remove the link "
            "called world that it is fixed to (URDF)."
        )
    if name is None:  # a scene may also hold loose objects
        root = max(free, key=lambda body: np.sum(model.body_rootid[model.jnt_bodyid] == body))
        trunk = int(np.where(model.body_weldid == root, model.body_mass, 0).argmax())
        # A root with next to no mass is only a frame, such as ROS's base_footprint.
        return trunk if model.body_mass[root] < 0.01 * model.body_mass[trunk] else int(root)
    names = {model.body(b).name: b for b in range(model.nbody) if model.body_weldid[b] in free}
    if name not in names:
        raise InputError(f"robot.base={name} is not a floating body. {suggest(name, names)}")
    return names[name]


def _leg_chains(
    model: mujoco.MjModel, base: int, count: int, chosen: Sequence[str] | None
) -> list[list[int]]:
    """Legs are the unbranched chains of two or more hinges that hang from the base."""
    hinges = [
        joint
        for joint in np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE).tolist()
        if model.body_rootid[model.jnt_bodyid[joint]] == model.body_rootid[base]
    ]
    driven = model.actuator_trnid[model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT, 0]
    everything = hinges
    if model.neq or model.ntendon:
        _log.warning("Warning: the model's equality constraints and tendons are left out.")
    if chosen is None and len(driven):  # a joint with no motor is a spring, not a degree of control
        hinges = [joint for joint in hinges if joint in driven]
    if chosen is not None:
        names = {model.joint(joint).name: joint for joint in hinges}
        if unknown := [name for name in chosen if name not in names]:
            raise InputError(f"robot.joints: no hinge {unknown[0]!r}. {suggest(unknown[0], names)}")
        hinges = sorted({names[name] for name in chosen})
    chains: list[list[int]] = []
    branched = []
    for joint in hinges:
        above = model.dof_parentid[model.jnt_dofadr[joint]]
        while above >= 0 and model.dof_jntid[above] not in hinges:
            above = model.dof_parentid[above]
        if above < 0:
            chains.append([joint])
            continue
        chain = next(chain for chain in chains if model.dof_jntid[above] in chain)
        if chain[-1] != model.dof_jntid[above]:
            branched.append(chain)
        chain.append(joint)
    legs = [chain for chain in chains if len(chain) >= 2 and chain not in branched]
    lengths = [len(leg) for leg in legs]
    if alike := [length for length in lengths if lengths.count(length) == count]:
        legs = [leg for leg in legs if len(leg) == alike[0]]  # an arm or a neck differs
    if len(legs) != count:
        raise InputError(
            f"it should have {count} legs, each a chain of two or more hinges from the base, but "
            f"{len(legs)} were found. List the legs' joints in robot.joints=[...]."
        )
    if locked := [model.joint(j).name for j in everything if not any(j in leg for leg in legs)]:
        _log.warning("Warning: joints that drive no leg are locked: %s.", ", ".join(locked))
    return legs


def _direction(name: str) -> Array:
    return np.eye(3)["xyz".index(name[-1])] * (-1 if name[0] == "-" else 1)


def _upright_frame(
    parts: Parts, chains: list[list[int]], up_name: str | None, forward_name: str | None
) -> Array:
    """Rows: forward, left and up in the model's own base frame. Four hips lie in a level plane."""
    hips = np.array([parts.anchor(chain[0]) for chain in chains])
    spread = np.ptp(hips, axis=0)
    up, forward = _direction("z"), _direction("x")
    if up_name:
        up = _direction(up_name)
    elif len(chains) > 2 and spread.argmin() != 2:
        up = np.eye(3)[spread.argmin()]
        ends = np.array([parts.anchor(chain[-1]) for chain in chains])
        up = -up if (ends - hips).mean(axis=0) @ up > 0 else up
    if forward_name:
        forward = _direction(forward_name)
    else:
        # Knees turn about the sideways axis. Where they do not, x is forward unless it is up.
        knees = np.abs([parts.axis(chain[-1]) for chain in chains]).mean(axis=0)
        sideways = knees if len(chains) > 2 and knees.max() > 0.9 else np.array([0, 0.5, 0.4])
        forward = np.eye(3)[np.where(up == 0, sideways, 2).argmin()]
        named_front = [bool(_FRONT.search(parts.joint_name(chain[0]))) for chain in chains]
        if any(named_front) and (hips[named_front].mean(axis=0) - hips.mean(axis=0)) @ forward < 0:
            forward = -forward
    if forward @ up:
        raise InputError("robot.up and robot.forward lie along the same axis.")
    frame = np.array([forward, np.cross(up, forward), up])
    if not np.allclose(frame, np.eye(3)):
        _log.warning(
            "Warning: taking %s as up and %s as forward. The policy's inputs are in that frame.",
            *(np.round(axis).astype(int).tolist() for axis in (up, forward)),
        )
    return frame


def _mark_feet(links: list[Link], legs: list[list[int]], names: Sequence[str] | None) -> None:
    known = {n for leg in legs for shape in links[leg[-1]].shapes for n in shape.names} - {""}
    if unknown := [name for name in names or () if name not in known]:
        raise InputError(
            f"robot.feet: the legs' last links have no collision shape called {unknown[0]!r}. "
            + suggest(unknown[0], known)
        )
    for leg in legs:
        link = links[leg[-1]]
        candidates = [s for s in link.shapes if names is None or set(s.names) & set(names)]
        if not candidates:
            assert link.joint is not None
            raise InputError(
                f"it has no feet: nothing after the joint {link.joint.name!r} can collide. Give "
                "each foot a collision shape, such as a sphere."
            )
        spheres = [shape for shape in candidates if shape.type == "sphere"]
        # A biped's sole is a set of points.
        soles = spheres if len(legs) == 2 and spheres else [_tip(link, candidates)]
        others = [shape for shape in link.shapes if not any(shape is sole for sole in soles)]
        link.shapes = others + [dataclasses.replace(shape, is_foot=True) for shape in soles]


def _tip(link: Link, shapes: list[Shape]) -> Shape:
    """The sphere that reaches furthest from the joint, or a new one at the furthest end."""

    def far_end(shape: Shape) -> Array:
        if shape.type == "sphere":
            return shape.position
        longest = int(shape.size.argmax()) if shape.type == "box" else 2
        outward = shape.position - link.origin
        if abs(shape.rotation[:, longest] @ outward) < 0.5 * np.linalg.norm(outward):
            return shape.position  # a roller or a flat sole, lying across the shin
        reach = shape.rotation[:, longest] * shape.size[longest if shape.type == "box" else 1]
        ends = shape.position + reach, shape.position - reach
        return max(ends, key=lambda end: float(np.linalg.norm(end - link.origin)))

    def distance(shape: Shape) -> float:
        rounded = shape.size[0] if shape.type in ("sphere", "capsule") else 0.0
        return float(np.linalg.norm(far_end(shape) - link.origin) + rounded)

    shape = max(shapes, key=distance)
    if shape.type == "sphere":
        return shape
    radius = shape.size[0] if shape.type == "capsule" else FOOT_RADIUS * distance(shape)
    if far_end(shape) is shape.position:
        radius = shape.size.min() if shape.type == "box" else shape.size[0]
    return Shape("sphere", np.array([radius]), far_end(shape), np.eye(3), shape.contact)
