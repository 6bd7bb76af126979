# The Unitree G1's legs, with the waist and arms held at zero. Keys are explained in quadruped.yaml.
defaults:
  - quadruped
  - _self_

model: g1
legs: 2
# Hip pitch, roll and yaw, knee, ankle pitch and roll. The gains are those of Unitree's example.
pose: [-0.25, 0.0, 0.0, 0.5, -0.25, 0.0]
stiffness: [100.0, 100.0, 100.0, 150.0, 40.0, 40.0]
damping: [2.0, 2.0, 2.0, 4.0, 2.0, 2.0]
