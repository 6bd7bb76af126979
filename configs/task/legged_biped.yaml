# Velocity tracking for a humanoid. Keys are explained in legged.yaml.
defaults:
  - legged
  - _self_

max_tilt: 0.8
min_height: 0.65
commands:
  forward: [-0.6, 1.0]
  sideways: [-0.4, 0.4]
  yaw_rate: [-0.8, 0.8]
gait:
  frequency: 1.6
  swing_share: 0.42
  swing_height: 0.11
  base_height: 0.97
  linger: 0.0
randomisation:
  foot_softness: [0.0, 0.2]
  added_mass: [-0.05, 0.1]
  centre_of_mass: 0.025
pushes:
  speed: 0.3
start:
  joint_offset: 0.05
  velocity: 0.15
reward:
  alive: 2.0
  velocity: 2.5
  yaw_rate: 1.0
  rocking: -0.1
  height: -20.0
  pose: -0.5
  torque: -1.0
  target_change: -0.2
  contact: 1.5
  swing: -3.0
  slip: -0.5
  feet_close: -5.0
  fidget: -0.1
limits:
  torque: 100.0
  foot_force: 700.0
