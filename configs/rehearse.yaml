defaults:                     # adjust with twin.KEY=VALUE and mission.KEY=VALUE
  - _self_
  - twin: null                # mujoco (the default), or pybullet for a legged robot
  - mission: null             # default: that of the policy's robot; or chirp, for identify

policy: ???                   # a bundle folder or a pretrained name; a run is exported first
moved: null                   # where an input file of the policy is now, if it was too large to keep
out: null                     # default: a new folder under runs/
seed: 0                       # of the twin's sensor noise, and of random commands
plugins: []                   # modules to import, that register your own kinds
fit: null                     # the output of identify: the twin becomes that robot
ros: false                    # true: through the launch file's ROS 2 nodes, in real time
fault: null                   # with ros: stale_sensor, nan_sensor, policy_killed, link_lost, estop,
                              # stall, all, or a [list]. A car or an arm: also model_hung, model_killed.
                              # A car: slow_model, obstacles_lost. An arm: frozen_camera,
                              # bad_checksum, silent_servo, unplugged
max_reaction: null            # s, from a fault to the safe action; default: the robot's own, which
                              # for a Go2 or a Crazyflie is 0.2, or 0.03 after an estop or a NaN
stall_seconds: 0.12           # fault=stall pauses each node in turn, for at most this long, and
                              # passes only if the mission goes on
adviser: null                 # with ros, for a car: vlm, remote or MODULE:FACTORY
adviser_model: null           # its name or folder; with remote, its name at the endpoint
adviser_url: null             # with remote: an OpenAI-compatible endpoint
fault_seconds: 2.0            # for which each fault of a car's adviser lasts, at least
record: false                 # true: write an MCAP file into the output folder
video: false                  # true: write video.mp4, of a typical episode and the worst
log: null                     # an MCAP file to replay through the bundle, instead of using a twin
