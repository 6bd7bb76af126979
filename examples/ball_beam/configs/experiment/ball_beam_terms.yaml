# @package _global_
defaults:
  - ball_beam
  - override /task: balance_terms
  - _self_

plugins: [ball_beam_terms]
