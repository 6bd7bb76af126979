# PPO, tuned for walking. Keys are explained in ppo.yaml.
defaults:
  - ppo
  - _self_

num_envs: ${sized:512,4096}  # on a CPU, and on each GPU (untuned)
rollout_steps: 24
epochs: 3
minibatches: 8
learning_rate: 3.0e-3
max_kl: 0.035
discount: 0.97
gae_lambda: 0.92
entropy_weight: 0.004
initial_std: 0.7
critic_hidden: [192, 128]
