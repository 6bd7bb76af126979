# @package _global_
# SRL on Hopper-v5.
defaults:
  - override /task: gym
  - override /robot: none
  - override /algo: srl
  - override /model: mlp_relu
  - override /features: gym

steps: 1000000
checkpoint_every: 50000
eval_episodes: 100
task:
  id: Hopper-v5
algo:
  sequence_length: 8
  dynamics_hidden: [256, 256]
