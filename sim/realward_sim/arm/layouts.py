"""All that is random about one episode, drawn from one number."""

import colorsys
from collections.abc import Mapping
from dataclasses import dataclass

import mujoco
import numpy as np

from realward_hardware.channels import Array
from realward_hardware.instructions import skill_asked
from realward_hardware.robots.arm import HOME, RATED_VOLTAGE
from realward_sim.arm import wordings
from realward_sim.arm.kinematics import LINKS, cartesian
from realward_sim.arm.model import RESTING_HEIGHT, SHAPES, geoms_of
from realward_sim.arm.settings import Camera, Randomisation, Skill, Tabletop, filled

COLOURS = {
    "red": (0.85, 0.12, 0.12),
    "green": (0.12, 0.7, 0.18),
    "blue": (0.12, 0.25, 0.85),
    "yellow": (0.88, 0.82, 0.12),
    "purple": (0.62, 0.14, 0.75),
}
# Places are a radius (m) and a bearing (rad, to the left) about the pan axis.
OBJECTS = ((0.125, 0.245), (-0.5, 0.5))
BOWL = ((0.17, 0.21), (0.95, 1.15))
ZONE = ((0.18, 0.19), (-1.05, -0.9))
LANE = 0.038  # m between radii, so that each object has a free way to the zone
ROOM = 0.07  # m between objects, for the open hand
SERVO_FIELDS = {
    "damping_gain": "dof_damping",
    "friction": "dof_frictionloss",
    "armature": "dof_armature",
}


@dataclass(frozen=True)
class Layout:
    """One episode's scene and instruction. The scene does not hint at the instruction."""

    skill: Skill
    named: int  # in SHAPES
    instruction: str
    qpos: Array
    mocap_pos: Array  # (2, 3): the bowl and the zone
    mocap_quat: Array
    physics: dict[str, Array]  # fields of the MuJoCo model, and the servos' delay
    looks: dict[str, Array]  # likewise, for the cameras


class Layouts:
    """Draws layouts for one model, within a task's ranges."""

    def __init__(
        self, model: mujoco.MjModel, settings: Tabletop, cameras: Mapping[str, Camera]
    ) -> None:
        self._model, self._settings = model, settings
        self._cameras = {model.camera(name).id: camera for name, camera in cameras.items()}
        self._objects = geoms_of(model, *SHAPES)
        self._hand, self._arm = geoms_of(model, *LINKS[-2:]), geoms_of(model, "base", *LINKS)
        self._bowl = geoms_of(model, "bowl")

    def draw(self, seed: int, skill: Skill | None = None) -> Layout:
        """Draw the layout of this seed. A given `skill` replaces the drawn one."""
        settings, random = self._settings, np.random.default_rng(seed)
        ranges = settings.randomise
        qpos = np.concatenate([HOME + ranges.start * random.uniform(-1, 1, 6), _objects(random)])
        if ranges.jaw:
            qpos[5] = random.uniform(*ranges.jaw)
        places = np.array([[*random.uniform(*np.transpose(area)), 0] for area in (BOWL, ZONE)])
        colours = random.permutation(list(COLOURS))[: len(SHAPES)].tolist()
        physics, looks = self._physics(random, ranges), self._looks(random, ranges, colours)
        drawn = settings.skills[random.integers(len(settings.skills))]
        named = (int(random.integers(len(SHAPES))) + settings.name_another) % len(SHAPES)
        skill = skill or drawn
        words = wordings.instruction(random, skill, colours[named], named, settings.instructions)
        if settings.sentence:
            words = filled(settings.sentence, colours[named], SHAPES[named])
            asked = skill_asked(words)
            skill = next((known for known in settings.skills if known == asked), skill)
        return Layout(
            skill, named, words, qpos, cartesian(places), _yaw(places[:, 1]), physics, looks
        )

    def _physics(self, random: np.random.Generator, ranges: Randomisation) -> dict[str, Array]:
        model = self._model
        friction = model.geom_friction.copy()
        friction[self._objects, 0] = random.uniform(*ranges.friction, len(SHAPES))
        friction[self._hand, 0] = random.uniform(*ranges.grip)
        gain, bias = model.actuator_gainprm.copy(), model.actuator_biasprm.copy()
        gain[:, 0] *= 1 + ranges.gain * random.uniform(-1, 1, model.nu)
        drawn = {name: random.uniform(*bounds) for name, bounds in ranges.servos if bounds}
        gain[:, 0] *= drawn.get("stiffness_gain", 1.0)
        fields = {"geom_friction": friction, "actuator_gainprm": gain, "actuator_biasprm": bias}
        if ranges.supply:  # it scales a duty cycle's torque, and leaves the back-EMF as it is
            share = random.uniform(*ranges.supply) / RATED_VOLTAGE
            gain[:, 0] *= share
            fields["actuator_forcerange"] = share * model.actuator_forcerange
        bias[:, 1] = -gain[:, 0]
        for name in SERVO_FIELDS.keys() & drawn.keys():
            field = fields[SERVO_FIELDS[name]] = getattr(model, SERVO_FIELDS[name]).copy()
            field[: model.nu] = drawn[name] * (field[: model.nu] if name == "damping_gain" else 1)
        return fields | ({"delay": np.array(drawn["delay"])} if "delay" in drawn else {})

    def _looks(
        self, random: np.random.Generator, ranges: Randomisation, colours: list[str]
    ) -> dict[str, Array]:
        def muted(least: float, most: float, saturation: float) -> tuple[float, float, float]:
            hue, share, value = random.uniform((0, 0, least), (1, saturation, most))
            return colorsys.hsv_to_rgb(hue, share, value)

        model = self._model
        rgba = model.geom_rgba.copy()
        tints = ranges.colour * random.uniform(-1, 1, (len(SHAPES), 3))
        rgba[self._objects, :3] = ([COLOURS[name] for name in colours] + tints).clip(0, 1)
        rgba[self._arm, :3], rgba[self._bowl, :3] = muted(0.15, 0.95, 0.2), muted(0.85, 1, 0.1)
        rgba[model.geom("table").id, :3] = muted(0.35, 0.7, 0.3)
        rgba[model.geom("zone").id, :3] = muted(0.02, 0.12, 0.3)
        position, turn = model.cam_pos.copy(), model.cam_quat.copy()
        for index, camera in self._cameras.items():
            position[index] += camera.shift * random.uniform(-1, 1, 3)
            tilt = np.radians(camera.tilt) * random.uniform(-1, 1, 3)
            mujoco.mju_quatIntegrate(turn[index], tilt, 1.0)
        direction = np.array([[*random.uniform(-0.9, 0.9, 2), -1]])
        warmth = random.uniform(0.92, 1.08, (1, 3))
        return {
            "geom_rgba": rgba,
            "cam_pos": position,
            "cam_quat": turn,
            "cam_fovy": model.cam_fovy * (1 + ranges.zoom * random.uniform(-1, 1, model.ncam)),
            "light_dir": direction / np.linalg.norm(direction),
            "light_diffuse": random.uniform(*ranges.light) * warmth,
            "light_ambient": random.uniform(*ranges.ambient) * warmth,
        }


def _objects(random: np.random.Generator) -> Array:
    (near, far), bearings, count = *OBJECTS, len(SHAPES)
    while True:
        radii = np.sort(random.uniform(near, far - (count - 1) * LANE, count))
        radii = random.permutation(radii + LANE * np.arange(count))
        points = cartesian(np.stack([radii, random.uniform(*bearings, count), RESTING_HEIGHT], 1))
        if np.linalg.norm(points - np.roll(points, 1, axis=0), axis=1).min() >= ROOM:
            return np.hstack([points, _yaw(random.uniform(-np.pi, np.pi, count))]).ravel()


def _yaw(angles: Array) -> Array:
    return np.stack([np.cos(angles / 2), 0 * angles, 0 * angles, np.sin(angles / 2)], axis=1)
