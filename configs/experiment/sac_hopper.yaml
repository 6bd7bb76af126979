# @package _global_
# SAC on Hopper-v5, at the settings of the SRL paper's baseline.
defaults:
  - override /task: gym
  - override /robot: none
  - override /algo: sac
  - override /model: mlp_relu
  - override /features: gym

steps: 1000000
checkpoint_every: 50000
eval_episodes: 100
task:
  id: Hopper-v5
algo:
  normalise: false
