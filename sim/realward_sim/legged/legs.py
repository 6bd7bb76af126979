"""Picks the driven joints out of a model, and refuses what would move unlike a chain of hinges."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from realward_hardware.errors import InputError, suggest
from realward_sim.legged.couplings import joint_drives, joints_above
from realward_sim.legged.feet import is_round
from realward_sim.legged.model_file import ModelFile
from realward_sim.legged.rigid_parts import Parts

_JOINT = mujoco.mjtJoint
_KINDS = {int(_JOINT.mjJNT_SLIDE): "prismatic joint", int(_JOINT.mjJNT_BALL): "ball joint"}
_SHOWN = 8  # names in a message


@dataclass(frozen=True)
class Limbs:
    """A model's joints, sorted into legs, other driven joints and locked ones."""

    legs: list[list[int]]  # each one's joints from the hip down
    upper: list[int]  # driven joints outside the legs, in the file's order
    locked: list[str]  # hinges outside the legs that are not driven
    notes: list[str]


def find_limbs(file: ModelFile, base: int, count: int, chosen: Sequence[str] | None) -> Limbs:
    """Find `count` legs on a base, or raise InputError if they are not open chains of hinges.

    A joint that moves a leg or hangs on one is locked only if `chosen` leaves it out. Any other is
    driven only if `chosen` lists it.
    """
    model = file.model
    on_robot = model.body_rootid[model.jnt_bodyid] == model.body_rootid[base]
    free = set(np.flatnonzero(on_robot & (model.jnt_type == _JOINT.mjJNT_FREE)).tolist())
    joints = [joint for joint in np.flatnonzero(on_robot).tolist() if joint not in free]
    hinges = [joint for joint in joints if model.jnt_type[joint] == _JOINT.mjJNT_HINGE]
    parts = Parts(model, base, [])
    names = {parts.joint_name(joint): joint for joint in hinges}
    wheels = [joint for joint in hinges if _is_wheel(model, parts, joint)]
    if chosen is not None:
        if unknown := [name for name in chosen if name not in names]:
            raise InputError(f"robot.joints: no hinge {unknown[0]!r}. {suggest(unknown[0], names)}")
        candidates = sorted({names[name] for name in chosen})
    else:
        driven = set(joint_drives(model).values()) & set(hinges) or hinges
        candidates = [joint for joint in hinges if joint in driven]

    def kind(joint: int) -> str:
        if joint in wheels:
            return "wheel"
        hinge = "branching joint" if joint in candidates else "joint without a motor"
        return _KINDS.get(int(model.jnt_type[joint]), hinge)

    def by_kind(group: Sequence[int]) -> str:
        return "; ".join(
            f"{each} {_listed(parts.joint_name(j) for j in group if kind(j) == each)}"
            for each in dict.fromkeys(map(kind, group))
        )

    chains = _unbranched_chains(model, candidates)
    legs = [chain for chain in chains if len(chain) >= 2]
    if chosen is None:
        legs = [[j for j in leg if j not in wheels] for leg in _legs_among(chains, count, parts)]
    elif len(legs) != count:
        legs = _legs_among(chains, count, parts)
    used = {joint for leg in legs for joint in leg}
    found = len(legs) == count and min(map(len, legs)) >= 2
    upper = [] if chosen is None else [j for j in candidates if j not in used]
    if not found and (branching := [j for j in upper if not any(j in c for c in chains)]):
        raise InputError(
            f"robot.joints should list {count} legs (robot.legs), but these are no chain: "
            f"{by_kind(branching)}."
        )
    moving = {*used, *upper, *free} if found else {*joints, *free}
    if ties := [coupling.what for coupling in file.couplings if coupling.joints & moving]:
        raise InputError(
            f"it has {_listed(ties)}. Realward trains free-standing robots whose legs are open "
            "chains, each joint with its own motor. Give a model in which they are."
        )
    others = [joint for joint in joints if joint not in used and not (found and joint in upper)]
    if not found:
        starts = _listed(f"{len(leg)} from {parts.joint_name(leg[0])}" for leg in legs) or "none"
        raise InputError(
            f"it should have {count} legs (robot.legs), each a chain of two or more hinges from "
            f"the base, and all as long. Its chains: {starts}. "
            + (f"It also has: {by_kind(others)}. " if others else "")
            + "List the legs' joints in robot.joints=[...]; all others are then locked."
        )
    above = {joint: joints_above(model, model.jnt_bodyid[joint]) for joint in joints}
    in_legs = [j for j in others if above[j] & used or any(j in above[own] for own in used)]
    if in_legs and chosen is None:
        listing = ",".join(parts.joint_name(joint) for leg in legs for joint in leg)
        raise InputError(
            f"its legs have what a policy of joint angles cannot drive: {by_kind(in_legs)}. If "
            f"the real robot holds these still, lock them with 'robot.joints=[{listing}]'."
        )
    notes = [f"Locked in the legs: {by_kind(in_legs)}."] if in_legs else []
    if carried := [joint for joint in others if joint not in in_legs]:
        at = (f"{parts.joint_name(j)} at {parts.position(j):g}" for j in carried)
        notes.append(f"Locked, and carried as a rigid load: {', '.join(at)}.")
    if turned := [parts.joint_name(joint) for joint in wheels if joint in {*used, *upper}]:
        notes.append(f"Wheels that are turned to an angle, and never rolled: {', '.join(turned)}.")
    if idle := [coupling.what for coupling in file.couplings if coupling.joints & set(joints)]:
        notes.append(f"Left out, since its joints are locked: {_listed(idle)}.")
    return Limbs(legs, upper, [parts.joint_name(j) for j in carried if j in hinges], notes)


def _listed(names: Iterable[str]) -> str:
    every = list(names)
    more = f" and {len(every) - _SHOWN} more" if len(every) > _SHOWN else ""
    return ", ".join(every[:_SHOWN]) + more


def _is_wheel(model: mujoco.MjModel, parts: Parts, joint: int) -> bool:
    """Whether a hinge carries no other joint, turns far, and has its load centred on its axis."""
    if model.jnt_limited[joint] and np.ptp(model.jnt_range[joint]) < 1.9 * np.pi:
        return False
    if model.jnt_dofadr[joint] in model.dof_parentid:
        return False
    bodies = np.flatnonzero(model.body_weldid == model.jnt_bodyid[joint]).tolist()
    anchor, axis = parts.anchor(joint), parts.axis(joint)
    if shapes := parts.shapes(bodies):
        return is_round(shapes, anchor, axis)
    mass, centre, inertia = parts.masses(bodies, anchor, [])  # its mesh is missing
    offset = np.linalg.norm(np.cross(centre - anchor, axis))
    return bool(offset < 0.1 * np.sqrt(axis @ inertia @ axis / mass))


def _unbranched_chains(model: mujoco.MjModel, hinges: list[int]) -> list[list[int]]:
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
    return [chain for chain in chains if chain not in branched]


def _legs_among(chains: list[list[int]], count: int, parts: Parts) -> list[list[int]]:
    """Pick the legs: arms and necks have other numbers of joints, or start higher."""
    chains = [chain for chain in chains if len(chain) >= 2]
    if count == 2 and len(chains) > 2:
        hips = np.array([parts.anchor(chain[0]) for chain in chains])
        low = hips[:, 2] < hips[:, 2].min() + 0.1 * np.ptp(hips, axis=0).max()
        chains = [chain for chain, is_low in zip(chains, low, strict=True) if is_low]
    lengths = [len(chain) for chain in chains]
    alike = [length for length in lengths if lengths.count(length) == count]
    if not alike and len(chains) == count:
        starts = ", ".join(f"{len(chain)} from {parts.joint_name(chain[0])}" for chain in chains)
        raise InputError(
            f"its chains of hinges differ in length: {starts}. If they are its {count} legs, list "
            "their joints in robot.joints=[...]. For a humanoid, set robot.legs=2."
        )
    return [chain for chain in chains if len(chain) == alike[0]] if alike else chains
