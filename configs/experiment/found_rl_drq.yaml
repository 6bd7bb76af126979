# @package _global_
# Found-RL on DrQ-v2, with a bird's-eye image that is small enough for a CPU.
defaults:
  - found_rl
  - override /algo: drq
  - override /model: drq
  - override /features: driving_drq
  - _self_

task:
  raster: {pixels: 48, pixels_per_metre: 1.5, behind: 0.2}
keep_checkpoints: 1
