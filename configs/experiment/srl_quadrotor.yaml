# @package _global_
# Randomised Crazyflies with motors at 100 Hz and observations at 10 Hz, with SRL.
defaults:
  - override /algo: srl
  - override /features: quadrotor_sequence

steps: 2000000
checkpoint_every: 500000
algo:
  num_envs: 64
  replay_size: 500000
  random_steps: 10000
  sequence_length: 12
  decision_steps: 10
  chunk_steps: 15
  actor_every: 2
  learning_rate: 2.0e-3
  final_learning_rate: 1.0e-4
  discount: 0.97
  target_rate: 0.02
  initial_temperature: 0.3
  critic_hidden: [128, 128]
  critic_activation: silu
  dynamics_hidden: [128]
