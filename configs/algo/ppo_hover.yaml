# PPO, tuned to learn hovering in seconds. Keys are explained in ppo.yaml.
defaults:
  - ppo
  - _self_

learning_rate: 1.0e-2
rollout_steps: 24
minibatches: 12
max_kl: 0.04
discount: 0.98
gae_lambda: 0.92
entropy_weight: 0.005
initial_std: 1.0
