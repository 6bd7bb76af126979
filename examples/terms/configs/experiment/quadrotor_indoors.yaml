# @package _global_
defaults: [quadrotor, _self_]

plugins: [quadrotor_terms]
task:
  reward:
    heading: 0.5
  terminations:
    ceiling: {height: 0.5}
