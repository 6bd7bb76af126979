# @package _global_
# RIFT's first stage: a planner for background vehicles imitates recorded traffic.
defaults:
  - override /task: traffic
  - override /robot: car
  - override /algo: imitation
  - override /model: planner
  - override /features: traffic_imitation

steps: ${scaled:2500000,256}
checkpoint_every: ${scaled:2000000,256}
eval_episodes: 24
