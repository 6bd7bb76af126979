# @package _global_
# A Unitree Go2 tracks velocity commands on flat ground.
defaults:
  - override /task: legged
  - override /robot: go2
  - override /algo: ppo_go2
  - override /model: mlp_wide
  - override /features: legged

steps: ${scaled:7500000,512}
checkpoint_every: ${scaled:2000000,512}
eval_episodes: 200
