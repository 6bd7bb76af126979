# Analytic policy gradients, through a differentiable simulator such as the quadrotor's.
kind: apg
num_envs: ${sized:64,2048}  # on a CPU, and on each GPU (untuned)
rollout_steps: 32             # per world, between updates; gradients reach no further back
rollouts: 8                   # in an iteration, each with one update
learning_rate: 1.0e-2         # falls in a straight line over `steps`...
final_learning_rate: 1.0e-4   # ...to this
betas: [0.8, 0.95]            # Adam's
weight_decay: 0.0             # as in AdamW
discount: 0.98
action_noise: 0.1             # Gaussian deviation, in action units
saturation_weight: 0.1        # on the square of an action's excess over its limits
max_world_gradient: 3.0       # times the median world's
max_gradient_norm: 1.0
usual_steps: ${scaled:2000000,64}  # the quadrotor experiments' `steps` with this learner
otherwise: ppo                # unless algo= is typed, it learns in this one's place on a GPU, and
                              # where a key, a head or a term of the task would be missed
