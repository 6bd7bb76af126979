# PPO, tuned to learn hovering in seconds. Keys are explained in ppo.yaml.
defaults:
  - ppo
  - _self_

learning_rate: 1.0e-2
discount: 0.975
gae_lambda: 0.8
initial_std: 0.8
