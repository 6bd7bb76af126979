# PPO with the settings usual in Isaac Lab and legged_gym. Keys are explained in ppo.yaml.
defaults:
  - ppo
  - _self_

num_envs: ${sized:1024,4096}  # on a CPU, and on each GPU (untuned)
rollout_steps: 24
epochs: 5
minibatches: 4
learning_rate: 1.0e-3
discount: 0.99
entropy_weight: 0.005
initial_std: 1.0
critic_hidden: [128, 128]
critic_activation: elu
