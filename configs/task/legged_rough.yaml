# Velocity tracking over steps, slopes and uneven ground. Keys are explained in legged.yaml.
defaults:
  - legged
  - _self_

commands:
  forward: [-0.6, 1.0]
  sideways: [-0.5, 0.5]
  yaw_rate: [-0.8, 0.8]
  mean_seconds: 8.0
gait:
  frequency: 2.0
  swing_height: 0.33
  base_height: 0.97
  linger: 0.0
terrain:
  tiles: [steps_up, steps_up, steps_down, slope_up, slope_down, noise, blocks]
noise:
  height_scan: 0.02
reward:
  velocity: 3.0
  slip: -0.5
  bounce: -0.5
  tilt: -1.0
  pose: -0.05
  target_change: -0.2
