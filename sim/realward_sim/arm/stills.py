"""Posed scenes with no physics and no actions, from which an encoder learns what words point at."""

import numpy as np
import torch

from realward_hardware.channels import Array
from realward_hardware.robots.arm import JOINT_TARGET
from realward_sim.arm.kinematics import Pose, cartesian, cylindrical, reaching
from realward_sim.arm.layouts import Layout
from realward_sim.arm.model import BOWL, RESTING_HEIGHT, ZONE
from realward_sim.arm.stage import Stage
from realward_sim.interfaces import Tensors
from realward_sim.interfaces.trials import KEYPOINTS, OFFSETS, SKILL, TOOL

# Radius (m), bearing (rad) and height (m) of the tool.
ANYWHERE = ((0.08, 0.26), (-1.15, 1.2), (0.008, 0.12))
AT_THE_START, NEAR, HOLDING = 0.12, 0.5, 0.22  # shares of the scenes; the rest is anywhere
STRAYED = 0.35  # the share in which the named object has been moved already
UNSEEN = 9.0  # a keypoint beyond any image


def scenes(stage: Stage, count: int, seed: int) -> Tensors:
    """Pose `count` scenes, and return their channels with the landmarks' places."""
    random = np.random.default_rng(seed)
    layouts = [stage.layouts.draw(number) for number in random.integers(2**62, size=count)]
    rows = stage.rows(layouts)
    rows["qpos"] = stage.tensor(_posed(layouts, random))
    seen = dict(stage.channels(rows))
    points = torch.stack([seen[name] for name in ("named_object", "destination", TOOL.name)], 1)
    keypoints, places = stage.cameras.project(rows, points), cylindrical(points.cpu().numpy())
    offsets = places - places[:, 2:]
    offsets[:, :, 1] *= places[:, :, 0]
    offsets[:, 2] = places[:, 2] * [1, 0, 1]
    seen |= {KEYPOINTS: keypoints.clamp(-UNSEEN, UNSEEN), OFFSETS: stage.tensor(offsets)}
    lifting = seen[SKILL.name][:, 0] > 0
    seen[KEYPOINTS][lifting, :, 1], seen[OFFSETS][lifting, 1] = UNSEEN, 0
    return seen


def _posed(layouts: list[Layout], random: np.random.Generator) -> Array:
    count, qpos = len(layouts), np.stack([layout.qpos for layout in layouts])
    named = np.array([layout.named for layout in layouts])
    columns = np.arange(count)[:, None], 6 + 7 * named[:, None] + np.arange(3)
    kind = np.searchsorted(np.cumsum([AT_THE_START, NEAR, HOLDING]), random.random(count))

    low, high = np.transpose(ANYWHERE)
    tool = random.uniform(low, high, (count, 3))
    goals = [x.mocap_pos[BOWL if x.skill == "place" else ZONE] for x in layouts]
    goal, thing = cylindrical(np.stack(goals)), cylindrical(qpos[columns])
    way = (random.random(count) < STRAYED) * (kind != 0) * random.uniform(0, 1.25, count).clip(0, 1)
    thing[:, 1] += way * (goal[:, 1] - thing[:, 1] + random.normal(0, 0.1, count))
    thing[:, 0] += way * random.normal(0, 0.015, count)

    spread = random.uniform(0.006, 0.035, (count, 1))
    beside = thing - [0.018, 0, 0] + spread * random.normal(0, 1, (count, 3)) * [0.6, 5, 1]
    beside[:, 2] = 0.008 + np.abs(beside[:, 2] - 0.008)
    arriving = (
        goal * [1, 1, 0] + [-0.02, 0, 0.06] + random.normal(0, [0.02, 0.15, 0.015], (count, 3))
    )
    tool = np.where(((kind == 2) & (random.random(count) < 0.3))[:, None], arriving, tool)
    tool = np.where((kind == 1)[:, None], beside, tool)

    joints = np.column_stack([reaching(tool), random.uniform(-0.15, 0.9, count)])
    joints[:, 3:5] += random.normal(0, 0.08, (count, 2))
    joints[kind == 2, 5] = random.uniform(0.08, 0.25, count)[kind == 2]
    qpos[kind != 0, :6] = JOINT_TARGET.clip(joints)[kind != 0]

    in_hand = [0.097, 0, 0.0055] + random.normal(0, [0.004, 0.004, 0.001], (count, 3))
    pose = Pose.of(qpos[:, :6])
    held = pose.origins[:, 4] + (pose.rotations[:, 4] @ in_hand[:, :, None])[:, :, 0]
    held[:, 2] = np.maximum(held[:, 2], np.take(RESTING_HEIGHT, named))
    qpos[columns] = np.where((kind == 2)[:, None], held, cartesian(thing))
    return qpos
