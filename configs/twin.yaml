defaults:                     # adjust with robot.KEY=VALUE and twin.KEY=VALUE
  - _self_
  - robot: null               # car, so101, go2 or crazyflie
  - twin: null                # mujoco (the default), or pybullet for the Go2
  - mission: null             # a car's town and route: adjust with mission.KEY=VALUE

domain: 1                     # Go2: the DDS domain, on loopback
namespace: null               # a ROS 2 namespace, such as /: for a car, an arm's cameras or a Go2's points
policy: null                  # the bundle whose firmware a Crazyflie flies, or whose car or arm it is
port: 19850                   # Crazyflie: the UDP port, on loopback
serial_port: null             # SO-101: the link to make to its pseudo-terminal; default: a temporary one
episode: 0                    # car: which of the mission's routes
centre_ahead: 1.425           # car: m from its odometry's frame to the centre of its outline
seed: 0                       # of the sensor noise, a car's town and an arm's table
control: null                 # a folder through which a rehearsal injects faults and reads the log
keys: null                    # more of these keys in one word, as a launch file passes them
