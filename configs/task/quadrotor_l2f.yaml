# The hover task of Learning to Fly in Seconds. Keys are explained in quadrotor.yaml.
defaults:
  - quadrotor
  - _self_

max_error: 0.6
start:
  position: 0.2
  angle: 1.5707963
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
reward:
  alive: 2.0
  position: -2.5
  distance: 0.0
  orientation: -2.5
  velocity: -0.005
  angular_velocity: 0.0
  action: -0.005
  action_change: 0.0
curriculum:                   # every so many steps, a weight grows by `factor`, up to `limit`
  position: {every: 100000, factor: 1.2, limit: 20.0}
  velocity: {every: 100000, factor: 1.4, limit: 0.5}
  action: {every: 100000, factor: 1.4, limit: 0.5}
