# @package _global_
# Randomised Crazyflies with motors at 100 Hz and observations at 10 Hz, with SRL.
defaults:
  - override /algo: srl
  - override /features: quadrotor_sequence

steps: 1200000
checkpoint_every: 500000
task:
  # The critics expect feedback on every step, so they favour gains that oscillate at 10 Hz.
  # Costlier actions keep the gains down.
  reward: {action: -0.6}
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
  target_rate: 0.03
  initial_temperature: 0.1
  entropy_per_action: -1.5
  critic_hidden: [128, 128]
  critic_activation: silu
  dynamics_hidden: [128]
