"""Works out how a robot stands: its pose, and which joints mirror which."""

import itertools

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_sim.interfaces import Mirror
from realward_sim.legged.skeleton import Skeleton

BEND = 0.72  # the standing height, as a share of a straight leg
LIMIT_MARGIN = 0.15  # rad that a standing joint keeps from its limits
MIRROR_TOLERANCE = 0.02  # m or rad
REFLECT = np.array([1.0, -1.0, 1.0])


def standing_height(skeleton: Skeleton, pose: Array) -> float:
    """Of the base's origin above level ground."""
    radii = [skeleton.sole(leg)[1] for leg in skeleton.legs]
    return float(np.max(radii - skeleton.feet(pose)[:, 2]))


def standing_pose(skeleton: Skeleton) -> Array:
    """The file's first keyframe if the robot stands in it; else each foot under its thigh."""
    keyframe = skeleton.keyframe
    reach = min(_reach(skeleton, leg) for leg in skeleton.legs)
    if reach < 1e-3:
        raise InputError("No standing pose was found: the legs point sideways. Give robot.pose.")
    if keyframe is not None:
        keyframe = keyframe.clip(
            *np.array([j.limits or (-np.inf, np.inf) for j in skeleton.joints]).T
        )
        hips = np.array([skeleton.links[leg[0]].origin[2] for leg in skeleton.legs])
        drop = (hips - skeleton.feet(keyframe)[:, 2]) / reach
        if np.ptp(drop) < 0.1 and 0.55 < drop.mean() < 0.9:
            return keyframe
    pose = np.zeros(len(skeleton.joints))
    for number, leg in enumerate(skeleton.legs):
        pose[np.array(leg) - 1] = _bend_leg(skeleton, number, BEND * reach)
    return pose


def _thigh(skeleton: Skeleton, leg: list[int]) -> int:
    """Where in the leg its first joint that swings it fore and aft is."""
    return next(
        (i for i, link in enumerate(leg) if abs(skeleton.joints[link - 1].axis[1]) > 0.7), 0
    )


def _reach(skeleton: Skeleton, leg: list[int]) -> float:
    points = [skeleton.links[link].origin for link in leg[_thigh(skeleton, leg) :]]
    steps = np.diff([*points, skeleton.sole(leg)[0]], axis=0)
    return float(np.linalg.norm(steps[:, [0, 2]], axis=1).sum())


def _bend_leg(skeleton: Skeleton, number: int, height: float) -> Array:
    """Damped least squares from several starts. A knee that points backwards is preferred."""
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
    if not solutions:
        raise InputError(
            f"No standing pose was found for the leg of {skeleton.joints[joints[0]].name}. "
            "Give the joint angles in robot.pose."
        )
    return np.round(min(solutions)[2], 3)


def joint_mirror(skeleton: Skeleton, pose: Array) -> Mirror | None:
    """None if the robot, standing in `pose`, is not its own mirror image."""
    index, sign = [], []
    for number, leg in enumerate(skeleton.legs):
        partner = skeleton.legs[number ^ 1]
        if len(partner) != len(leg):
            return None
        for link, other in zip(leg, partner, strict=True):
            # An axis of rotation reflects with the opposite sign to a position.
            alignment = -REFLECT * skeleton.joints[link - 1].axis @ skeleton.joints[other - 1].axis
            if abs(alignment) < 0.99:
                return None
            index.append(other - 1)
            sign.append(float(np.sign(alignment)))
    feet = skeleton.feet(pose)
    lopsided = max(
        np.abs(feet - REFLECT * feet[np.arange(len(feet)) ^ 1]).max(),
        np.abs(pose - sign * pose[index]).max(),
    )
    return Mirror(tuple(index), tuple(sign)) if lopsided < MIRROR_TOLERANCE else None
