# An SO-101 at training's table, with a model of the STS3215 in place of ideal springs.
kind: mujoco_arm
voltage: 7.4                  # V, of the servos' supply
backlash: 0.0087              # rad of play in each joint, which its encoder does not see
dead_band: 1                  # counts of error that a servo ignores
delay: 0.0                    # s, from a goal to its servo
joints:                       # how they differ from their description
  stiffness_gain: 1.0         # factor
  damping_gain: 1.0           # factor
  friction: null              # N m, dry; default: the model's
  armature: null              # kg m²; default: the model's
pixel_noise: 2.0              # Gaussian deviation, of 255
instructions: ${trained:task.instructions}   # trained, or paraphrased
task: ${trained:task}         # for the layouts
