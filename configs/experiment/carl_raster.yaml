# @package _global_
# The same car sees a bird's-eye image through CaRL's network. It needs a GPU.
defaults:
  - carl
  - override /model: carl_raster
  - override /features: driving_raster
  - _self_

task:
  raster: {pixels: 256, pixels_per_metre: 2.0, behind: 0.39}
algo:                         # a rollout of images takes 7.5 GB, and up to three are held at once
  num_envs: 64
  minibatches: 4
  epochs: 3
  learning_rate: 2.5e-4
  clip: 0.1
steps: 10000000
