defaults:                     # adjust with robot.KEY=VALUE and twin.KEY=VALUE
  - _self_
  - robot: null               # go2 or crazyflie
  - twin: null                # mujoco (the default), or pybullet for the Go2

domain: 1                     # Go2: the DDS domain, on loopback
namespace: null               # Go2: a ROS 2 namespace, such as /, in which to publish points
policy: null                  # Crazyflie: the bundle whose firmware it flies
port: 19850                   # Crazyflie: the UDP port, on loopback
seed: 0                       # of the sensor noise
control: null                 # a folder through which a rehearsal injects faults and reads the log
keys: null                    # more of these keys in one word, as a launch file passes them
