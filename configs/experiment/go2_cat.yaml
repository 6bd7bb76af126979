# @package _global_
# The Go2, kept within task.limits by Constraints as Terminations.
defaults:
  - go2
  - override /algo: ppo_legged
  - _self_

algo:
  cat:
    enabled: true
    probability: [0.02, 0.08]   # the usual 0.05 to 0.25 costs a third more tracking error
