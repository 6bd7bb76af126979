# @package _global_
# Your own quadruped tracks velocity commands: add robot.model=PATH.
defaults:
  - go2
  - override /robot: quadruped
  - override /algo: ppo_legged
  - _self_
