# @package _global_
# Hover and tracking on randomised Crazyflies, with analytic gradients.
defaults:
  - override /algo: apg

steps: ${oc.select:algo.usual_steps,${scaled:6000000,1024}}  # the latter for PPO and other learners
