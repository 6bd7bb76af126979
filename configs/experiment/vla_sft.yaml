# @package _global_
# An SO-101 learns to lift, push and place from a few demonstrations, or from dataset=.
defaults:
  - override /task: arm
  - override /robot: so101
  - override /algo: vla_sft
  - override /model: vla_small
  - override /features: arm

steps: 6000000
eval_episodes: 300
