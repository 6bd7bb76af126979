# @package _global_
# RIFT's second stage: the planner's scores are fine-tuned in closed loop.
defaults:
  - override /task: traffic
  - override /robot: car
  - override /algo: rift
  - override /model: planner
  - override /features: traffic

init: traffic_imitation
task:
  stage: closed_loop
steps: ${scaled:200000,192}
checkpoint_every: ${scaled:2000000,192}
eval_episodes: 24
