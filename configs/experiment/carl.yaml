# @package _global_
# A car learns to follow routes through generated towns, on CaRL's reward.
defaults:
  - override /task: driving
  - override /robot: car
  - override /algo: ppo_driving
  - override /model: mlp_driving
  - override /features: driving

task:
  reward:
    terminal_penalty: 8.0     # CaRL's 1 is worth under a second of driving on routes this short
steps: ${scaled:10000000,512}
checkpoint_every: ${scaled:2000000,512}
eval_episodes: 64
