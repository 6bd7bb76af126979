# The Unitree Go2. Keys are explained in quadruped.yaml.
defaults:
  - quadruped
  - _self_

model: go2
pose: [0.0, 0.8, -1.5]
stiffness: 30.0
damping: 0.8
