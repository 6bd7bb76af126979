# @package _global_
# Learning to Fly in Seconds as published: TD3, action history and the reward curriculum.
defaults:
  - override /task: quadrotor_l2f_paper
  - override /robot: crazyflie_l2f
  - override /algo: td3
  - override /model: mlp_tanh
  - override /features: quadrotor_l2f_paper

steps: 300000
checkpoint_every: 100000
