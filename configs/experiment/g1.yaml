# @package _global_
# A Unitree G1 walks with its legs, tracking velocity commands on flat ground.
defaults:
  - go2
  - override /task: legged_biped
  - override /robot: g1
  - override /algo: ppo_legged
  - _self_

steps: ${scaled:18000000,512}
algo:
  discount: 0.98
