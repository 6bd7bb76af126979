"""What the beam looks like, as a MuJoCo model that is only posed, and never simulated."""

import functools

from realward_sim.interfaces import View, mujoco_scene

MODEL = """<mujoco><worldbody><geom type="plane" size="1 1 1" pos="0 0 -0.15"/>
  <geom type="box" size="0.01 0.015 0.075" pos="0 0 -0.08"/>
  <body><joint axis="0 1 0"/><geom type="box" size="{reach} 0.02 0.004" rgba="0.8 0.6 0.4 1"/>
    <body><joint type="slide" axis="1 0 0"/>
      <geom size="0.015" pos="0 0 0.019" rgba="0 0.4 0.8 1"/></body>
    <body><joint type="slide" axis="1 0 0"/>
      <geom type="box" size="0.003 0.021 0.005" rgba="1 0 0 1"/></body>
  </body></worldbody></mujoco>"""


@functools.cache
def beam_scene(reach):
    """Return the scene of a beam, with its ball and a mark at the target."""
    return mujoco_scene(
        MODEL.format(reach=reach),
        qpos=lambda values: [values.get("slope", [0.0]), values["ball"], values["target"]],
        view=View(2.4 * reach, (0, 0, -0.04), azimuth=100),
    )
