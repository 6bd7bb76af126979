# @package _global_
# SAC on Pendulum-v1, at the settings of the SRL paper's baseline.
defaults:
  - override /task: gym
  - override /robot: none
  - override /algo: sac
  - override /model: mlp_relu
  - override /features: gym

steps: 30000
checkpoint_every: 10000
eval_episodes: 100
task:
  id: Pendulum-v1
algo:
  random_steps: 1000
  normalise: false
