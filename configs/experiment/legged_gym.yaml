# @package _global_
# PPO on the legged_gym-style environment that task.id names. task=legged_gym alone chooses this.
defaults:
  - override /task: legged_gym
  - override /robot: none
  - override /algo: ppo_isaac
  - override /model: mlp_wide
  - override /features: isaac

steps: ${scaled:30000000,1024}
eval_episodes: 256
