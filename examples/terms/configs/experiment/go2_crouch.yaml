# @package _global_
defaults: [go2, _self_]

plugins: [go2_terms]
task:
  reward:
    height: null              # drops the built-in term that asks for the usual height
    crouch: {weight: 1.5, height: 0.22}
  terminations:
    airborne: {clearance: 0.1}
