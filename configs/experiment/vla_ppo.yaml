# @package _global_
# VLA-RL improves the arm's few-demonstration policy, with a critic and a process reward.
defaults:
  - override /task: arm
  - override /robot: so101
  - override /algo: vla_ppo
  - override /model: vla_small
  - override /features: arm

init: so101_sft
steps: 1000000
checkpoint_every: 250000
eval_episodes: 300
