# PPO with Beta actions, tuned for driving. Keys are explained in ppo.yaml.
defaults:
  - ppo
  - _self_

distribution: beta
num_envs: ${sized:512,8192}  # on a CPU, and on each GPU (untuned)
rollout_steps: 64
epochs: 2
minibatches: 16
learning_rate: 1.5e-3
final_learning_rate: 3.0e-5
max_kl: 0.025
discount: 0.99
gae_lambda: 0.95
entropy_weight: 0.003
initial_std: 0.2
critic_hidden: [128, 128]
