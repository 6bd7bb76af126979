# Analytic policy gradients, tuned to learn hovering in seconds. Keys are explained in apg.yaml.
defaults:
  - apg
  - _self_

learning_rate: 2.0e-2
usual_steps: 1500000
otherwise: ppo_hover
