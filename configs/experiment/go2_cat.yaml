# @package _global_
# The Go2, kept within task.limits by Constraints as Terminations.
defaults:
  - go2
  - _self_

algo:
  cat:
    enabled: true
