# Follow random velocity commands; or, with twin.course=, cross that obstacle.
kind: walk
episodes: 5
seconds: 20                   # an episode, after one of standing
command_seconds: 10           # between commands
commands:                     # uniform; those of training, unless you set them
  forward: ${trained:task.commands.forward}
  sideways: ${trained:task.commands.sideways}
  yaw_rate: ${trained:task.commands.yaw_rate}
  max_speed: ${trained:task.commands.max_speed}
limits:                       # of the supervisor
  max_tilt: 1.0               # rad
  max_joint_speed: 40.0       # rad/s
  joint_margin: 0.2           # rad past a joint's limit
pass_marks:                   # it must also clearly beat standing still; on the flat, any fall fails
  velocity_error: 0.2         # m/s
  yaw_rate_error: 0.3         # rad/s
  crossing_rate: 0.9
