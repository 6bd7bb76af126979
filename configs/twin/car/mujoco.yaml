# A four-wheeled car in MuJoCo, on a level plane, with a lidar on its roof.
kind: mujoco_car
mass: 1700.0                  # kg, as its pedals are calibrated for
payload: 100.0                # kg more, which they are not
wheelbase: 2.85               # m
friction: 0.9                 # of the tyres
delay: 0.02                   # s, from command to pedals and steering
pedal_lag: 0.15               # s, first order
steering_lag: 0.08
steering_gain: 1.0            # what it delivers of the command
steering_offset: 0.0          # rad
acceleration_gain: 1.0
max_acceleration: null        # m/s²; default: what its tyres and engine give
max_braking: null
takes: twist                  # through ROS 2: twist, or ackermann (which needs ackermann_msgs)
packet_loss: 0.005            # share of its messages that are lost, or dropped as corrupt
jitter: 0.02                  # s, the most by which one is late
lidar:                        # as many rays as a Velodyne VLP-16 has at 10 Hz
  height: 1.9                 # m, above the centre of the outline
  elevations: [2, 0.6, -0.4, -1, -1.7, -2.5, -3.5, -4.8, -6.5, -9, -12, -14, -16, -18, -21, -28]  # degrees
  columns: 1800               # rays in a turn
  range: 70.0                 # m
noise:                        # Gaussian deviations
  position: 0.02              # m
  heading: 0.002              # rad
  velocity: 0.02              # m/s
  yaw_rate: 0.005             # rad/s
  range: 0.02                 # m
