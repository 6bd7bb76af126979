# @package _global_
# SAC on the Gymnasium environment that task.id names. task=gym alone chooses this.
defaults:
  - override /task: gym
  - override /robot: none
  - override /algo: sac
  - override /model: mlp_relu
  - override /features: gym

steps: 100000
checkpoint_every: 50000
eval_episodes: 100
