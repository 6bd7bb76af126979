# @package _global_
# The airframe, resets and disturbances of Learning to Fly in Seconds, with PPO.
defaults:
  - override /task: quadrotor_l2f
  - override /robot: crazyflie_l2f
  - override /algo: ppo_hover
  - override /model: mlp_small
  - override /features: quadrotor_hover

steps: 2000000
