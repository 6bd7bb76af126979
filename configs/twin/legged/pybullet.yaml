# The same in PyBullet, which needs the pybullet extra. Keys are explained in mujoco.yaml.
defaults:
  - legged/mujoco@_here_
  - _self_

kind: pybullet_legged
