# PPO for a Go2 on flat ground, where a sample costs less than a third pass over it.
# Keys are explained in ppo.yaml.
defaults:
  - ppo_legged
  - _self_

epochs: 2
minibatches: 12
critic_hidden: [128, 64]
