"""Finds what couples a model's joints or acts on them, none of which a `Skeleton` can hold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

_EQUALITY, _WRAP, _DRIVE = mujoco.mjtEq, mujoco.mjtWrap, mujoco.mjtTrn
_TENDON_FORCES = ("stiffness", "stiffnesspoly", "damping", "frictionloss", "limited", "armature")


@dataclass(frozen=True)
class Coupling:
    """A constraint, tendon or force that changes how some joints move."""

    what: str  # as a message names it
    joints: set[int]  # those whose motion it changes


def joints_above(model: mujoco.MjModel, body: int) -> set[int]:
    """Return all the joints that move a body, its own included."""
    found: set[int] = set()
    while body:
        found.update(np.flatnonzero(model.jnt_bodyid == body).tolist())
        body = model.body_parentid[body]
    return found


def between_bodies(model: mujoco.MjModel, bodies: Sequence[int]) -> set[int]:
    """Return the joints that move some of these bodies relative to the others."""
    paths = [joints_above(model, body) for body in bodies]
    return set.union(*paths) - set.intersection(*paths) if paths else set()


def joint_drives(model: mujoco.MjModel) -> dict[int, int]:
    """Map each actuator that acts directly on a joint to that joint."""
    direct = np.isin(model.actuator_trntype, [_DRIVE.mjTRN_JOINT, _DRIVE.mjTRN_JOINTINPARENT])
    return {int(number): int(model.actuator_trnid[number, 0]) for number in np.flatnonzero(direct)}


def couplings(model: mujoco.MjModel) -> Iterator[Coupling]:
    """Yield every equality, tendon, indirect actuator and unusual force in a model."""
    for number in np.flatnonzero(model.eq_active0).tolist():
        yield _equality(model, number)
    pulled = model.actuator_trnid[model.actuator_trntype == _DRIVE.mjTRN_TENDON, 0]
    for number in range(model.ntendon):
        forces = (getattr(model, f"tendon_{key}", None) for key in _TENDON_FORCES)
        if number in pulled or any(np.any(x[number]) for x in forces if x is not None):
            name = model.tendon(number).name or number
            yield Coupling(f"the tendon {name}", _along_tendon(model, number))
    for number in set(range(model.nu)) - joint_drives(model).keys():
        kind, target = model.actuator_trntype[number], model.actuator_trnid[number, 0]
        if kind != _DRIVE.mjTRN_TENDON:
            body = target if kind == _DRIVE.mjTRN_BODY else model.site_bodyid[target]
            name = model.actuator(number).name or number
            yield Coupling(f"the actuator {name}, which is on no joint", joints_above(model, body))
    for body in np.flatnonzero(model.body_gravcomp).tolist():
        name = model.body(body).name or body
        yield Coupling(f"the gravity compensation of {name}", joints_above(model, body))
    for key in ("jnt_stiffnesspoly", "jnt_springyield"):  # newer MuJoCo's
        for joint, values in enumerate(getattr(model, key, ())):
            if np.any(np.isfinite(values) & (values != 0)):
                yield Coupling(f"the nonlinear spring of {model.joint(joint).name}", {joint})
    for joint in np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_FREE).tolist():
        if model.jnt_stiffness[joint]:
            yield Coupling("the spring of the free joint", {joint})


def _equality(model: mujoco.MjModel, number: int) -> Coupling:
    kind, name = _EQUALITY(model.eq_type[number]), model.equality(number).name or number
    ends = [int(end) for end in (model.eq_obj1id[number], model.eq_obj2id[number]) if end >= 0]
    if kind == _EQUALITY.mjEQ_JOINT:
        return Coupling(f"the joint equality {name}", set(ends))
    if kind == _EQUALITY.mjEQ_TENDON:
        joints = set().union(*(_along_tendon(model, end) for end in ends))
        return Coupling(f"the tendon equality {name}", joints)
    if kind not in (_EQUALITY.mjEQ_CONNECT, _EQUALITY.mjEQ_WELD):
        return Coupling(
            f"the flex equality {name}", between_bodies(model, model.flex_vertbodyid.tolist())
        )
    if model.eq_objtype[number] == mujoco.mjtObj.mjOBJ_SITE:
        ends = model.site_bodyid[ends].tolist()
    bodies = " and ".join(model.body(end).name or f"body {end}" for end in ends)
    return Coupling(f"the closed chain of {bodies} (equality {name})", between_bodies(model, ends))


def _along_tendon(model: mujoco.MjModel, tendon: int) -> set[int]:
    start, joints, bodies = model.tendon_adr[tendon], set(), []
    for wrap in range(start, start + model.tendon_num[tendon]):
        kind, target = model.wrap_type[wrap], int(model.wrap_objid[wrap])
        if kind == _WRAP.mjWRAP_JOINT:
            joints.add(target)
        elif kind != _WRAP.mjWRAP_PULLEY:
            owners = model.site_bodyid if kind == _WRAP.mjWRAP_SITE else model.geom_bodyid
            bodies.append(int(owners[target]))
    return joints | between_bodies(model, bodies)
