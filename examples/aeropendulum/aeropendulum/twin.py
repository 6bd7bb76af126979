"""The twin, in MuJoCo. Unlike training, it has a rod with mass, friction and sensor noise."""

import mujoco
import numpy as np
from aeropendulum_driver import ROBOT
from pydantic import PositiveFloat

from realward_sim.interfaces import TwinSettings

MODEL = """<mujoco><option timestep="0.001"/><worldbody><body>
  <joint axis="0 -1 0" damping="0.002"/>
  <geom type="capsule" fromto="0 0 0 0 0 -{length}" size="0.003" mass="0.01"/>
  <geom pos="0 0 -{length}" size="0.02" mass="{mass}"/><site name="fan" pos="0 0 -{length}"/>
</body></worldbody><actuator>
  <general site="fan" gear="{thrust} 0 0 0 0 0" dyntype="filter" dynprm="0.08"/>
</actuator></mujoco>"""


class PendulumTwinSettings(TwinSettings):
    """What the twin does not share with the robot's config."""

    mass: PositiveFloat

    def build(self, robot, seed):
        """Return a twin that hangs at rest, with its knob at a random angle."""
        text = MODEL.format(length=robot.length, thrust=robot.thrust, mass=self.mass)
        return PendulumTwin(mujoco.MjModel.from_xml_string(text), robot, seed)


class PendulumTwin:
    """A `Twin`. Realward adds the link to the driver, and the faults."""

    robot = ROBOT

    def __init__(self, model, rig, seed):
        self.model, self.data, self.time = model, mujoco.MjData(model), 0.0
        self.random = np.random.default_rng(seed)
        self.knob, self.scene = self.random.uniform(*rig.knob, 1), rig.scene

    def sense(self):
        """Return the sensors' readings, with noise."""
        exact = {"angle": self.data.qpos, "rate": self.data.qvel, "fan": self.data.act}
        return {k: self.random.normal(v, 0.002) for k, v in (exact | {"knob": self.knob}).items()}

    def advance(self, commands, seconds):
        """Hold the throttle for so long."""
        self.data.ctrl = commands["throttle"]
        mujoco.mj_step(self.model, self.data, round(seconds / self.model.opt.timestep))
        self.time = self.data.time

    def truth(self):
        """Return the `error` that the mission scores, and the `angle` to draw, in rad."""
        return {"error": np.abs(self.data.qpos - self.knob)[0], "angle": self.data.qpos.copy()}
