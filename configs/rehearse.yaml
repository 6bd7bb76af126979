defaults:                     # adjust with twin.KEY=VALUE and mission.KEY=VALUE
  - _self_
  - twin: null                # default: mujoco
  - mission: null             # default: that of the policy's robot

policy: ???                   # a bundle folder or a pretrained name; a run is exported first
out: null                     # default: a new folder under runs/
seed: 0                       # of the twin's sensor noise
plugins: []                   # modules to import, that register your own kinds
