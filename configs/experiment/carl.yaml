# @package _global_
# A car learns to follow routes through generated towns, on CaRL's reward.
defaults:
  - override /task: driving
  - override /robot: car
  - override /algo: ppo_driving
  - override /model: mlp_driving
  - override /features: driving

steps: 40000000
eval_episodes: 64
