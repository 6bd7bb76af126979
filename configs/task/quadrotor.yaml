# Hover, and follow random smooth paths, facing along world x.
kind: quadrotor
rate_hz: 100
episode_seconds: 5
short_episodes:               # training cuts this share of episodes short, to practise recovery
  share: 0.5
  seconds: 1.0
max_error: 1.0                # m from the target, on any axis: beyond it the episode fails
figure_eight_period: 5.5      # s; for evaluation only

start:                        # uniform within ± these, around the target
  position: 0.3               # m
  angle: 0.8                  # rad, about any axis
  heading: 4.5                # rad of further yaw; small values are likelier
  velocity: 0.7               # m/s
  angular_velocity: 1.0       # rad/s
  rotor_speed: [0.3, 0.8]     # share of the range
  guided_share: 0.1           # of episodes start level and on the target

paths:                        # each axis of the target follows its own sine
  hover_share: 0.3            # of episodes have a fixed target
  frequency: [0.5, 3.0]       # rad/s
  acceleration: [4.0, 4.0, 1.5]  # m/s²: greatest peak per axis
  speed: 2.0                  # m/s: greatest peak per axis

disturbance:                  # Gaussian deviation per axis; constant through an episode
  force: 0.007                # N, world frame
  torque: 2.649e-5            # N m, body frame

noise:                        # Gaussian deviation per axis; fresh on every step
  position: 0.002             # m
  orientation: 0.003          # rad
  velocity: 0.01              # m/s
  angular_velocity: 0.02      # rad/s

flow_deck:                    # its errors along x and y, drawn anew for each episode
  enabled: false
  drift: 0.01                 # m/s: Gaussian deviation of the velocity's bias
  lag: [0.02, 0.08]           # s: time constant of the velocity

guidance:                     # a spring and damper to the target, for the reward of that name
  stiffness: 16.0             # 1/s²
  damping: 7.0                # 1/s

reward:                       # weights; a step that fails earns nothing
  alive: 6.0
  position: 0.0               # squared distance to the target
  distance: -2.5              # distance to the target
  guidance: -0.2              # m/s² between the acceleration and what the guidance asks
  orientation: -1.0           # 1 - q_w²
  velocity: -0.1              # squared velocity error
  angular_velocity: -0.005    # squared
  action: -0.05               # squared distance of the rotor commands (in -1..1) from hover
  action_change: -0.3         # their squared change since the last step

# With `reward`, these tables list the terms in use; null drops one. See docs/terms.md.
terminations:
  off_target: {}              # beyond max_error
  runaway: {}                 # at 1,000 m/s or rad/s
events:
  disturbance: {}             # as `disturbance` says
commands:
  target_position: {}         # along `paths`, with its velocity and acceleration
curriculum: {}
sensors:                      # each adds its `noise`
  position: {}
  orientation: {}
  linear_velocity: {}
  angular_velocity: {}

limits:                       # for algo.cat
  tilt: 0.7                   # rad
  angular_velocity: 8.0       # rad/s
