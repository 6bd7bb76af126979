# @package _global_
defaults:
  - override /task: hold_angle
  - override /robot: aeropendulum
  - override /features: hold_angle
  - override /model: mlp_small

steps: 400000
algo: {num_envs: 256, minibatches: 8}
