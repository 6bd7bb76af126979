# @package _global_
defaults:
  - override /task: balance
  - override /robot: beam
  - override /features: balance
  - override /model: mlp_small

plugins: [ball_beam]
steps: 400000
algo: {num_envs: 256, minibatches: 8}
