# The same task with the paper's own reward and curriculum. Keys are explained in quadrotor.yaml.
defaults:
  - quadrotor_l2f
  - _self_

short_episodes:
  share: 0.0
reward:
  alive: 2.0
  position: -2.5
  distance: 0.0
  guidance: 0.0
  orientation: -2.5
  velocity: -0.005
  angular_velocity: 0.0
  action: -0.005
  action_change: 0.0
curriculum:                   # every so many steps, a weight grows by `factor`, up to `limit`
  position: {every: 100000, factor: 1.2, limit: 20.0}
  velocity: {every: 100000, factor: 1.4, limit: 0.5}
  action: {every: 100000, factor: 1.4, limit: 0.5}
