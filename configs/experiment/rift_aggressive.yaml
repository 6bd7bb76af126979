# @package _global_
# RIFT's second stage in the aggressive style, which is further from stage 1 and so takes longer.
defaults:
  - rift
  - _self_

task:
  style: aggressive
algo:
  epochs: 12
  learning_rate: 2.0e-3
steps: ${scaled:450000,192}
