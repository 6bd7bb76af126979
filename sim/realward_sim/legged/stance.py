"""Works out how a robot stands: its pose, and which joints mirror which."""

import itertools

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_sim.interfaces import Mirror
from realward_sim.legged.skeleton import Skeleton

BENDS = (0.72, 0.82, 0.62, 0.9)  # standing heights to try, as shares of a straight leg
SOLE_BEND = 0.95  # the same, for a leg with a flat foot
LIMIT_MARGIN = 0.15  # rad that a standing joint keeps from its limits
MIRROR_TOLERANCE = 0.02  # m or rad
REFLECT = np.array([1.0, -1.0, 1.0])


def standing_height(skeleton: Skeleton, pose: Array) -> float:
    """Return the height in metres of the base's origin above level ground, in a pose."""
    radii = [skeleton.sole(leg)[1] for leg in skeleton.legs]
    return float(np.max(radii - skeleton.feet(pose)[:, 2]))


def starting_pose(skeleton: Skeleton) -> Array:
    """Return the file's first keyframe, or else zeros, clipped to the joints' limits."""
    start = np.zeros(len(skeleton.joints)) if skeleton.keyframe is None else skeleton.keyframe
    return start.clip(*np.array([j.limits or (-np.inf, np.inf) for j in skeleton.joints]).T)


def standing_pose(skeleton: Skeleton) -> Array:
    """Return the legs' angles: the keyframe's if it stands, or each foot under its thigh."""
    keyframe, in_legs = starting_pose(skeleton), slice(skeleton.leg_joint_count)
    on_soles = all(_has_sole(skeleton, leg) for leg in skeleton.legs)
    reach = min(_reach(skeleton, leg) for leg in skeleton.legs)
    if reach < 1e-3:
        raise InputError("No standing pose was found: the legs point sideways. Give robot.pose.")
    if skeleton.keyframe is not None:
        hips = np.array([skeleton.links[leg[0]].origin[2] for leg in skeleton.legs])
        drop = (hips - skeleton.feet(keyframe)[:, 2]) / reach
        level = all(_pitch(skeleton, keyframe, leg) ** 2 < 0.01 for leg in skeleton.legs)
        bent = level and np.ptp(keyframe[in_legs]) > 0.2 if on_soles else drop.mean() < 0.9
        if np.ptp(drop) < 0.1 and drop.mean() > 0.55 and bent:
            return keyframe[in_legs]
    for bend in (SOLE_BEND,) if on_soles else BENDS:
        solve = _bend_over_sole if on_soles else _bend_leg
        legs = [solve(skeleton, number, bend * reach) for number in range(len(skeleton.legs))]
        if all(angles is not None for angles in legs):
            return np.concatenate([angles for angles in legs if angles is not None])
    stuck = next(leg for leg, angles in zip(skeleton.legs, legs, strict=True) if angles is None)
    raise InputError(
        f"No standing pose was found for the leg of {skeleton.joints[stuck[0] - 1].name}. "
        "Give the joint angles in robot.pose."
    )


def _has_sole(skeleton: Skeleton, leg: list[int]) -> bool:
    return sum(shape.is_foot for shape in skeleton.links[leg[-1]].shapes) > 1


def _pitch(skeleton: Skeleton, pose: Array, leg: list[int]) -> float:
    """The sine of the angle by which a foot's toes point up."""
    return float(skeleton.posed(pose)[1][leg[-1], 2, 0])


def _bend_over_sole(skeleton: Skeleton, number: int, height: float) -> Array | None:
    """Solve for the pitch joints that put the ankle under the thigh, with the sole level."""
    from scipy.optimize import least_squares  # the built-in robots have their poses

    leg = skeleton.legs[number]
    swinging = [link - 1 for link in leg if abs(skeleton.joints[link - 1].axis[1]) > 0.7]
    if len(swinging) < 3:
        return None
    points = np.array([skeleton.links[joint + 1].origin for joint in swinging])
    length = np.linalg.norm(np.diff(points[:, [0, 2]], axis=0), axis=1).sum()
    goal = points[0] - [0, 0, length * height / _reach(skeleton, leg)]
    limits = np.array([skeleton.joints[j].limits or (-np.pi, np.pi) for j in swinging]).T
    pose = np.zeros(len(skeleton.joints))

    def errors(angles: Array) -> Array:
        pose[swinging] = angles
        offset = (skeleton.posed(pose)[0][swinging[-1] + 1] - goal) / length
        return np.array([offset[0], offset[2], _pitch(skeleton, pose, leg)])

    forward_knee = np.zeros(len(swinging))
    forward_knee[[0, 1, -1]] = -0.3, 0.6, -0.3
    forward_knee *= [np.sign(skeleton.joints[j].axis[1]) for j in swinging]
    for start in (forward_knee, -forward_knee):
        best = least_squares(errors, start.clip(*limits), bounds=limits)
        if np.abs(errors(best.x)).max() < 1e-3:
            return np.round(pose[np.array(leg) - 1], 3)
    return None


def _thigh(skeleton: Skeleton, leg: list[int]) -> int:
    """The position within a leg of its first joint that swings fore and aft."""
    return next(
        (i for i, link in enumerate(leg) if abs(skeleton.joints[link - 1].axis[1]) > 0.7), 0
    )


def _reach(skeleton: Skeleton, leg: list[int]) -> float:
    points = [skeleton.links[link].origin for link in leg[_thigh(skeleton, leg) :]]
    steps = np.diff([*points, skeleton.sole(leg)[0]], axis=0)
    return float(np.linalg.norm(steps[:, [0, 2]], axis=1).sum())


def _bend_leg(skeleton: Skeleton, number: int, height: float) -> Array | None:
    """Solve a leg's inverse kinematics from several starts, preferring a backward knee."""
    leg = skeleton.legs[number]
    joints, thigh = np.array(leg) - 1, leg[_thigh(skeleton, leg)]
    limits = np.array([skeleton.joints[j].limits or (-np.pi, np.pi) for j in joints])
    margin = np.minimum(LIMIT_MARGIN, np.ptp(limits, axis=1) / 2)
    low, high = limits[:, 0] + margin, limits[:, 1] - margin
    goal = skeleton.links[thigh].origin - [0, 0, height]
    goal[1] = skeleton.sole(leg)[0][1]
    axes = np.array([skeleton.joints[j].axis for j in joints])

    solutions = []
    for first, last in itertools.product((-0.8, 0.0, 0.8), (-1.2, 1.2)):
        pose = np.zeros(len(skeleton.joints))
        pose[thigh - 1], pose[joints[-1]] = first, last
        for _ in range(40):
            pose[joints] = pose[joints].clip(low, high)
            (origins, rotations), foot = skeleton.posed(pose), skeleton.feet(pose)[number]
            if np.linalg.norm(goal - foot) < 1e-5 * height:
                ahead = origins[leg[-1], 0] > goal[0]
                solutions.append((bool(ahead), round(np.abs(pose).sum(), 2), pose[joints].tolist()))
                break
            jacobian = np.cross(
                np.einsum("jab,jb->ja", rotations[leg], axes), foot - origins[leg]
            ).T
            damped = jacobian @ jacobian.T + (0.02 * height) ** 2 * np.eye(3)
            pose[joints] += (jacobian.T @ np.linalg.solve(damped, goal - foot)).clip(-0.5, 0.5)
    return np.round(min(solutions)[2], 3) if solutions else None


def joint_mirror(skeleton: Skeleton, pose: Array) -> Mirror | None:
    """Return the joints' left-right mirror, or None if the robot in `pose` is asymmetric."""
    partners = {0: 0}  # by link
    for number, leg in enumerate(skeleton.legs):
        if len(skeleton.legs[number ^ 1]) != len(leg):
            return None
        partners |= zip(leg, skeleton.legs[number ^ 1], strict=True)
    for link in skeleton.upper_body:  # a waist's is itself
        own = skeleton.links[link]
        distances = {
            other: float(np.linalg.norm(skeleton.links[other].origin - REFLECT * own.origin))
            for other in skeleton.upper_body
            if skeleton.links[other].parent == partners[own.parent]
        }
        if min(distances.values(), default=np.inf) > MIRROR_TOLERANCE:
            return None
        partners[link] = min(distances, key=distances.__getitem__)
    index, sign = [], []
    for link, joint in enumerate(skeleton.joints, 1):
        # An axis of rotation reflects with the opposite sign to a position.
        alignment = -REFLECT * joint.axis @ skeleton.joints[partners[link] - 1].axis
        if abs(alignment) < 0.99 or partners[partners[link]] != link:
            return None
        index.append(partners[link] - 1)
        sign.append(float(np.sign(alignment)))
    feet = skeleton.feet(pose)
    lopsided = max(
        np.abs(feet - REFLECT * feet[np.arange(len(feet)) ^ 1]).max(),
        np.abs(pose - sign * pose[index]).max(),
    )
    return Mirror(tuple(index), tuple(sign)) if lopsided < MIRROR_TOLERANCE else None
