# @package _global_
# The airframe, resets and disturbances of Learning to Fly in Seconds, with analytic gradients.
defaults:
  - override /task: quadrotor_l2f
  - override /robot: crazyflie_l2f
  - override /algo: apg_hover
  - override /model: mlp_small
  - override /features: quadrotor_hover

steps: ${oc.select:algo.usual_steps,${scaled:2000000,1024}}  # the latter for PPO and other learners
