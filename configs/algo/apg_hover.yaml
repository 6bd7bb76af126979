# Analytic policy gradients, tuned to learn hovering in seconds. Keys are explained in apg.yaml.
defaults:
  - apg
  - _self_

rollout_steps: 48
learning_rate: 2.0e-2
discount: 0.99
# On one exact airframe the best gains are too high for any other. These two keep them low.
weight_decay: 0.6
action_noise: 0.6
usual_steps: ${scaled:1200000,64}
otherwise: ppo_hover
