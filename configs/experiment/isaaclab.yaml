# @package _global_
# PPO on the Isaac Lab task that task.id names. sim=isaaclab alone chooses this.
defaults:
  - override /task: isaaclab
  - override /robot: none
  - override /sim: isaaclab
  - override /algo: ppo_isaac
  - override /model: mlp_wide
  - override /features: isaac

steps: ${scaled:30000000,1024}
eval_episodes: 256
