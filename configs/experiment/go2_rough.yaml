# @package _global_
# The Go2 on steps, slopes and uneven ground, with a height scan.
defaults:
  - go2
  - override /task: legged_rough
  - override /features: legged_scan
  - override /algo: ppo_legged
  - _self_

steps: ${scaled:12000000,512}
