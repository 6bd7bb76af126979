# @package _global_
# SimpleVLA-RL improves the arm's few-demonstration policy, on success alone.
defaults:
  - override /task: arm
  - override /robot: so101
  - override /algo: vla_grpo
  - override /model: vla_small
  - override /features: arm

init: so101_sft
steps: 4000000
checkpoint_every: 250000
eval_episodes: 300
