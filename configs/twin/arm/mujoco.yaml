# An SO-101 at training's table, with a model of the STS3215 in place of ideal springs.
kind: mujoco_arm
voltage: 5.0                  # V, of the servos' supply, as in the maker's kit
supply_resistance: 0.2        # ohms, of the supply and its wires: the voltage sags under load
packet_loss: 0.002            # share of the bus's packets that vanish
packet_corruption: 0.002      # share that have a bit flipped
jitter: 0.008                 # s, the most that the USB adapter holds a reply back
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
sentence: ${trained:task.sentence}   # your own instead; rehearse also takes task.sentence=
task: ${trained:task}         # for the layouts
