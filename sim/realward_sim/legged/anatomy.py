"""Finds the base, legs and feet in a compiled model, and reduces it to a `Skeleton`."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import mujoco
import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError, suggest
from realward_hardware.robots.quadrotor import GRAVITY
from realward_sim.legged.feet import mark_feet
from realward_sim.legged.legs import find_limbs
from realward_sim.legged.model_file import ModelFile, open_model
from realward_sim.legged.rigid_parts import Parts
from realward_sim.legged.skeleton import Skeleton

_FRONT = re.compile(r"front|(^|_)(f[lr]|[lr]f)(_|$)", re.IGNORECASE)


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
    """Read an MJCF or URDF file as a skeleton with `leg_count` legs.

    The keyword arguments override what is detected. Without `joints`, only the legs are driven.
    """
    file = open_model(path)
    model = file.model
    try:
        root = _base_of(model, base)
        limbs = find_limbs(file, root, leg_count, joints)
        chains, notes = list(limbs.legs), list(limbs.notes)
        parts = Parts(model, root, [j for chain in (*chains, limbs.upper) for j in chain])
        frame = _upright_frame(parts, chains, up, forward)
        parts.turn(frame)
        middle = np.mean([parts.anchor(chain[0]) for chain in chains], axis=0)
        chains.sort(key=lambda chain: _place(parts.anchor(chain[0]) - middle, leg_count))
        if len({_place(parts.anchor(leg[0]) - middle, leg_count) for leg in chains}) < leg_count:
            raise InputError(
                "its hips are not left and right, or front and rear, of one another. Check "
                "robot.up and robot.forward."
            )
        links, legs = parts.links(chains, limbs.upper, file.lost_meshes)
        notes += mark_feet(links, legs, feet)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    cone = "elliptic" if model.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC else "pyramidal"
    addresses = model.jnt_qposadr[[joint for chain in (*chains, limbs.upper) for joint in chain]]
    keyframe = model.key_qpos[0, addresses].copy() if model.nkey else None
    notes += [*file.notes, *parts.notes, *_difference_notes(file, root, frame)]
    options = {"cone": cone, "impratio": model.opt.impratio}
    return Skeleton(links, legs, options, keyframe, limbs.locked, notes, path)


def _difference_notes(file: ModelFile, base: int, frame: Array) -> Iterator[str]:
    model, options = file.model, file.model.opt
    if not np.allclose(frame, np.eye(3)):
        forward, _, up = (("-" if a.min() < 0 else "") + "xyz"[np.abs(a).argmax()] for a in frame)
        yield f"The file's {up} is up and its {forward} forward. The policy's inputs are turned so."
    own = model.body_rootid == model.body_rootid[base]
    if lost := sorted({name for body, name in file.lost_meshes.items() if own[body]}):
        yield f"Collision meshes that are missing or unreadable are left out: {', '.join(lost)}."
    if (
        abs(np.linalg.norm(options.gravity) - GRAVITY) > 0.05
        or options.density
        or options.viscosity
    ):
        yield "The file's gravity and fluid are left out: the robot walks on Earth, in no air."


def _place(offset: Array, leg_count: int) -> tuple[bool, bool]:
    return bool(leg_count > 2 and offset[0] < 0), bool(offset[1] < 0)


def _base_of(model: mujoco.MjModel, name: str | None) -> int:
    free = model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE].tolist()
    if not free:
        raise InputError(
            "it has no floating base. Put the legs on one trunk, whose only joint is a "
            "<freejoint/> (MJCF) or a floating one (URDF)."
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
    return np.array([forward, np.cross(up, forward), up])
