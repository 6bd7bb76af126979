"""Builds MuJoCo models of a legged robot: a lean one to train in, and a full one for its twin."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from realward_hardware.channels import Array
from realward_sim.legged.robot import LeggedRobot
from realward_sim.legged.skeleton import Shape
from realward_sim.legged.terrain import Terrain

_TYPES = {name: getattr(mujoco.mjtGeom, f"mjGEOM_{name.upper()}") for name in
          ("sphere", "capsule", "cylinder", "box", "plane", "hfield")}  # fmt: skip
SOLVER_ITERATIONS, LINE_SEARCH_ITERATIONS = 4, 6


def quaternion_of(rotation: Array) -> Array:
    """Convert a rotation matrix to a quaternion w, x, y, z."""
    quaternion = np.zeros(4)
    mujoco.mju_mat2Quat(quaternion, np.ascontiguousarray(rotation, float).ravel())
    return quaternion


def _add_shape(body: Any, shape: Shape, origin: Array, **attributes: Any) -> None:
    body.add_geom(
        type=_TYPES[shape.type],
        size=np.pad(shape.size, (0, 3 - len(shape.size))),
        pos=shape.position - origin,
        quat=quaternion_of(shape.rotation),
        **attributes,
    )


def _tree(robot: LeggedRobot, physics_seconds: float) -> tuple[mujoco.MjSpec, list[Any]]:
    """Bodies, joints and masses, with no shapes yet."""
    spec, bodies, links = mujoco.MjSpec(), list[Any](), robot.skeleton.links
    spec.compiler.degree = False
    spec.compiler.balanceinertia = True
    spec.option.timestep = physics_seconds
    for number, link in enumerate(links):
        if link.joint is None:
            body = spec.worldbody.add_body(name="link0", pos=[0, 0, robot.height])
            body.add_freejoint()
        else:
            offset = link.origin - links[link.parent].origin
            body = bodies[link.parent].add_body(name=f"link{number}", pos=offset)
            body.add_joint(
                name=link.joint.name,
                axis=link.joint.axis,
                range=robot.limits[number - 1],
                armature=robot.armature[number - 1],
                stiffness=link.joint.spring,
                springref=link.joint.spring_rest,
            )
        body.explicitinertial, body.mass, body.ipos = True, link.mass, link.centre - link.origin
        body.fullinertia = link.inertia[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]
        bodies.append(body)
    return spec, bodies


def training_model(robot: LeggedRobot, terrain: Terrain, physics_seconds: float) -> mujoco.MjModel:
    """Build the fast model for training: only feet collide, and servos have no dry friction.

    `sensordata` holds, for all legs in turn: foot positions, foot velocities, knee positions and
    foot forces; and then the joint torques.
    """
    spec, bodies = _tree(robot, physics_seconds)
    skeleton = robot.skeleton
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.iterations, spec.option.ls_iterations = SOLVER_ITERATIONS, LINE_SEARCH_ITERATIONS
    spec.option.tolerance = 1e-6
    spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_ISLAND)
    _add_ground(spec, terrain)
    for number, leg in enumerate(skeleton.legs):
        link, centre = skeleton.links[leg[-1]], skeleton.sole(leg)[0]
        soles = [shape for shape in link.shapes if shape.is_foot]
        for shape in soles:
            _add_shape(bodies[leg[-1]], shape, link.origin, priority=1, contype=1, conaffinity=0)
        reach = max(np.linalg.norm(shape.position - centre) + shape.size[0] for shape in soles)
        bodies[leg[-1]].add_site(
            name=f"foot{number}", pos=centre - link.origin, size=[1.5 * reach] * 3
        )
        bodies[leg[len(leg) // 2 + len(leg) % 2]].add_site(name=f"knee{number}")
    sensor, site = mujoco.mjtSensor, mujoco.mjtObj.mjOBJ_SITE
    for kind, part in (
        (sensor.mjSENS_FRAMEPOS, "foot"),
        (sensor.mjSENS_FRAMELINVEL, "foot"),
        (sensor.mjSENS_FRAMEPOS, "knee"),
        (sensor.mjSENS_TOUCH, "foot"),
    ):
        for number in range(len(skeleton.legs)):
            spec.add_sensor(type=kind, objtype=site, objname=f"{part}{number}")
    _add_servos(spec, robot)
    for joint in skeleton.joints:
        actuator = mujoco.mjtObj.mjOBJ_ACTUATOR
        spec.add_sensor(type=sensor.mjSENS_ACTUATORFRC, objtype=actuator, objname=joint.name)
    return spec.compile()


def held_model(robot: LeggedRobot) -> mujoco.MjModel:
    """Build a model with training's links and servos, on a fixed base."""
    spec, bodies = _tree(robot, physics_seconds=0.001)
    spec.delete(bodies[0].joints[0])
    _add_servos(spec, robot)
    return spec.compile()


def _add_servos(spec: mujoco.MjSpec, robot: LeggedRobot) -> None:
    for number, joint in enumerate(robot.skeleton.joints):
        servo = spec.add_actuator(
            name=joint.name, target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT
        )
        servo.set_to_position(kp=robot.stiffness[number], kv=robot.damping[number])
        servo.forcerange = [-robot.torque_limit[number], robot.torque_limit[number]]


def _add_ground(spec: mujoco.MjSpec, terrain: Terrain) -> None:
    if terrain.is_flat:
        spec.worldbody.add_geom(type=_TYPES["plane"], size=[0, 0, 1], contype=0)
        return
    heights = terrain.heights
    low, span = float(heights.min()), max(float(np.ptp(heights)), 1e-3)
    half = (np.array(heights.shape) - 1) * terrain.cell / 2
    field = spec.add_hfield(name="ground", size=[*half, span, 1.0])
    field.ncol, field.nrow = heights.shape
    field.userdata = ((heights - low) / span).T.ravel().tolist()
    spec.worldbody.add_geom(type=_TYPES["hfield"], hfieldname="ground", pos=[*half, low], contype=0)


def twin_model(
    robot: LeggedRobot, obstacles: Sequence[Shape], physics_seconds: float
) -> mujoco.MjModel:
    """Build the twin's model: every shape collides, and joints keep their dry friction."""
    spec, bodies = _tree(robot, physics_seconds)
    skeleton = robot.skeleton
    spec.option.cone = getattr(mujoco.mjtCone, f"mjCONE_{skeleton.options['cone'].upper()}")
    spec.option.impratio = skeleton.options["impratio"]
    spec.worldbody.add_geom(type=_TYPES["plane"], size=[0, 0, 1])
    for shape in obstacles:
        _add_shape(spec.worldbody, shape, np.zeros(3))
    for body, link in zip(bodies, skeleton.links, strict=True):
        for shape in link.shapes:
            _add_shape(body, shape, link.origin, **shape.contact)
        if link.joint:
            body.joints[0].frictionloss = link.joint.friction
    # Shapes that overlap in the standing pose are rough outlines, not collisions.
    model = spec.compile()
    data = mujoco.MjData(model)
    data.qpos[7:] = robot.pose
    mujoco.mj_forward(model, data)
    for pair in {tuple(sorted(model.geom_bodyid[contact.geom])) for contact in data.contact}:
        if pair[0]:
            spec.add_exclude(bodyname1=model.body(pair[0]).name, bodyname2=model.body(pair[1]).name)
    return spec.compile()
