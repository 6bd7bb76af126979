# Track a commanded velocity on flat ground. "Heights" below are the robot's standing height.
kind: legged
rate_hz: 50
physics_seconds: 0.01
episode_seconds: 20
max_tilt: 1.0                 # rad: beyond it the robot has fallen...
min_height: 0.5               # heights: ...and also below this

# Six tables list the terms in use; null drops one. docs/terms.md explains them, and how to add yours.
terminations:
  toppled: {}                 # beyond max_tilt
  too_low: {}                 # below min_height
  left_tile: {}               # not a failure
events:
  pushes: {}                  # as `pushes` says
curriculum:
  terrain: {}                 # moves each robot through terrain.levels
sensors:                      # each adds its `noise`
  orientation: {}
  angular_velocity: {}
  joint_position: {}
  joint_velocity: {}
  height_scan: {}

commands:
  velocity_command: {}        # uniform in the body frame, within the keys below
  forward: [-1.0, 1.0]        # m/s
  sideways: [-1.0, 1.0]       # m/s
  yaw_rate: [-1.0, 1.0]       # rad/s
  max_speed: 1.0              # m/s: faster draws are scaled down to it
  standing_share: 0.1         # of commands are zero
  mean_seconds: 5.0           # between commands

gait:                         # a trot on four legs, a walk on two
  frequency: 2.5              # Hz
  swing_share: 0.45           # of a period
  swing_height: 0.22          # heights
  base_height: 0.92           # heights
  linger: 1.0                 # s that it goes on stepping after a zero command, to brake

terrain:
  tiles: []                   # none is flat; see legged_rough.yaml
  levels: 6
  step_height: 0.11           # m; this and the next three are at the top level
  step_depth: 0.3             # m
  slope_degrees: 20
  noise_height: 0.06          # m
  scan: null                  # a PLY, PCD or OBJ file to walk on instead
  scan_unit: auto             # or m, cm, mm
  scan_up: auto               # or x, y, z, -x, -y, -z

randomisation:                # uniform; drawn once for each world
  friction: [0.4, 1.25]
  foot_softness: [0.0, 1.0]   # from rigid to a rubber ball
  added_mass: [-0.05, 0.2]    # on the base, as a share of the robot's mass
  link_mass: [0.9, 1.1]       # factor, for each link
  centre_of_mass: 0.08        # heights, either way on each axis of the base
  stiffness: [0.85, 1.15]     # factor
  damping: [0.8, 1.2]         # factor
  joint_damping: [0.0, 0.5]   # passive, as a share of the PD loop's
  delay: [0.0, 0.02]          # s, from command to joint
  joint_friction: null        # N m, dry; default: none, which is quicker
  armature: null              # kg m²; default: the model's

pushes:
  speed: 0.5                  # m/s: the most that is added along x and along y
  mean_seconds: 6.0           # between pushes

start:                        # uniform within ± these
  joint_offset: 0.15          # rad
  velocity: 0.3               # m/s and rad/s

noise:                        # uniform within ± these; fresh on every step
  orientation: 0.03           # rad
  angular_velocity: 0.1       # rad/s
  joint_position: 0.01        # rad
  joint_velocity: 0.5         # rad/s
  height_scan: 0.0            # m

reward:                       # weights; a step that fails earns nothing
  alive: 0.5
  velocity: 4.0
  yaw_rate: 1.5
  bounce: -1.0
  rocking: -0.05
  tilt: -4.0
  height: -5.0
  pose: -0.1
  joint_limit: -5.0
  target_change: -0.3
  torque: -0.15
  contact: 0.8
  swing: -2.0
  slip: -1.0
  feet_close: -0.5
  knee_low: -5.0
  fidget: -0.3

limits:                       # counted by eval, and enforced by algo.cat
  torque: 16.0                # N m
  joint_speed: 12.0           # rad/s
  foot_force: 180.0           # N
