defaults:                     # adjust with twin.KEY=VALUE and mission.KEY=VALUE
  - _self_
  - twin: null                # mujoco (the default), or pybullet for a legged robot
  - mission: null             # default: that of the policy's robot

policy: ???                   # a bundle folder or a pretrained name; a run is exported first
out: null                     # default: a new folder under runs/
seed: 0                       # of the twin's sensor noise, and of random commands
plugins: []                   # modules to import, that register your own kinds
ros: false                    # true: through the launch file's ROS 2 nodes, in real time
fault: null                   # with ros: stale_sensor, nan_sensor, policy_killed, link_lost, estop,
                              # obstacles_lost (a car), all
max_reaction: null            # s, from a fault to the safe action; default: 0.1, or for a car 0.5
record: false                 # true: write an MCAP file into the output folder
log: null                     # an MCAP file to replay through the bundle, instead of using a twin
