defaults:                     # adjust with twin.KEY=VALUE and mission.KEY=VALUE
  - _self_
  - twin: null                # mujoco (the default), or pybullet for a legged robot
  - mission: null             # default: that of the policy's robot

policy: ???                   # a bundle folder or a pretrained name; a run is exported first
out: null                     # default: a new folder under runs/
seed: 0                       # of the twin's sensor noise, and of random commands
plugins: []                   # modules to import, that register your own kinds
