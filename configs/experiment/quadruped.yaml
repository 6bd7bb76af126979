# @package _global_
# Your own quadruped tracks velocity commands: add robot.model=PATH.
defaults:
  - go2
  - override /robot: quadruped
  - _self_
