kind: mujoco_pendulum
mass: 0.057                   # kg, of the fan
