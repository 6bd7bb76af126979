defaults:                     # adjust with robot.KEY=VALUE and twin.KEY=VALUE
  - _self_
  - robot: null               # car, so101, go2, crazyflie, or a plugin's
  - twin: null                # mujoco (the default), or pybullet for the Go2
  - mission: null             # a car's town and route: adjust with mission.KEY=VALUE

domain: 1                     # Go2: the DDS domain, on loopback
namespace: null               # of a car's or an arm's topics (default: /twin), or of a Go2's points (default: none)
policy: null                  # the bundle whose firmware a Crazyflie flies, or whose robot it is
moved: null                   # where a large input file of that policy is now
port: 19850                   # Crazyflie, or a plugin's robot: the UDP port, on loopback
serial_port: null             # SO-101: the link to make to its pseudo-terminal; default: a temporary one
episode: 0                    # car: which of the mission's routes
centre_ahead: null            # car: m from its odometry's frame to its centre; default: half the wheelbase
seed: 0                       # of the sensor noise, a car's town and an arm's table
plugins: []                   # modules to import, that register your own robots
control: null                 # a folder through which a rehearsal passes settings and faults, and reads the log
keys: null                    # more of these keys in one word, as a launch file passes them
