# The hover task of Learning to Fly in Seconds, with a reward that is quicker to learn.
# Keys are explained in quadrotor.yaml.
defaults:
  - quadrotor
  - _self_

max_error: 0.6
start:
  position: 0.2
  angle: 1.5707963
  heading: 0.0
  velocity: 1.0
  angular_velocity: 1.0
  rotor_speed: [0.5, 0.5]
  guided_share: 0.1
paths:
  hover_share: 1.0
disturbance:
  force: 0.0132435            # m g / 20
  torque: 2.6487e-5           # m g / 10,000
noise:
  position: 0.001
  orientation: 0.001
  velocity: 0.002
  angular_velocity: 0.002
short_episodes:
  share: 0.85
guidance:
  stiffness: 16.0
  damping: 7.0
reward:
  alive: 5.0
  position: 0.0
  distance: -1.0
  guidance: -0.12
  orientation: -0.3
  velocity: -0.005
  angular_velocity: 0.0
  action: -0.005
  action_change: 0.0
