# Proximal Policy Optimisation with an asymmetric critic.
kind: ppo
num_envs: ${sized:1024,8192}  # on a CPU, and on each GPU (untuned)
rollout_steps: 32             # per world, between updates
epochs: 2
minibatches: 16
learning_rate: 5.0e-3         # falls in a straight line over `steps`...
final_learning_rate: 1.0e-4   # ...to this
max_kl: 0.02                  # an update that moves the policy further lowers the rate for a while
discount: 0.97
gae_lambda: 0.95
clip: 0.2
entropy_weight: 0.012
distribution: gaussian        # what head=auto stands for; or beta, which stays within the limits
initial_std: 0.4              # of exploration, in action units; learned from there
max_gradient_norm: 1.0
critic_hidden: [64, 64]
critic_activation: relu
cat:                          # Constraints as Terminations, on the task's `limits`
  enabled: false
  probability: [0.05, 0.25]   # that the worst violation ends an episode: first and last value
  smoothing: 0.95             # per step, of the size that counts as worst
