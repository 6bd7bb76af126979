# @package _global_
# SRL on Pendulum-v1.
defaults:
  - override /task: gym
  - override /robot: none
  - override /algo: srl
  - override /model: mlp_wide
  - override /features: gym

steps: 30000
checkpoint_every: 10000
eval_episodes: 100
task:
  id: Pendulum-v1
algo:
  num_envs: 2                 # and so one update per two steps
  random_steps: 1000
  sequence_length: 24
  decision_steps: 8
  chunk_steps: 30
  learning_rate: 1.0e-3
  final_learning_rate: 1.0e-4
  critic_hidden: [128, 128]
  dynamics_hidden: [64, 64]
