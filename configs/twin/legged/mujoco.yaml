# The whole robot in MuJoCo, with torque motors and fine physics steps.
kind: mujoco_legged
model: null                   # an MJCF or URDF file of the same robot; default: training's
course: flat                  # or steps (four of 8 cm, up and down), slope (15 degrees)
physics_seconds: 0.002
delay: 0.01                   # s, from command to joint
payload: 1.0                  # kg, at the base's centre of mass
joint_damping: 0.1            # N m s/rad, passive; replaces the model's
joints:                       # how they differ from their description
  stiffness_gain: 1.0         # factor
  damping_gain: 1.0           # factor
  friction: null              # N m, dry; default: the model's
  armature: null              # kg m²; default: the model's
hanging: false                # true: a stiff harness holds its trunk, with the feet in the air
noise:                        # uniform within ± these
  orientation: 0.01           # rad
  angular_velocity: 0.05      # rad/s
  joint_position: 0.002       # rad
  joint_velocity: 0.2         # rad/s
  height_scan: 0.01           # m
