# @package _global_
# Found-RL: a slow teacher guides SAC, on the task and the vector observations of carl.
defaults:
  - carl
  - override /algo: guided_sac
  - override /teacher: expert
  - _self_

steps: 500000
checkpoint_every: 250000      # each holds replay
