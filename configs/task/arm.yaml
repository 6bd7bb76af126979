# Do as told with one of three objects.
kind: arm
rate_hz: 30.0
episode_seconds: 6.0
skills: [lift, push, place]
instructions: trained         # or paraphrased: wordings that training never sees
sentence: null                # your own instead, with {colour} and {shape} for the target's
requests: []                  # sentences to obey besides the skills'; train adds those of dataset= and init=
name_another: false           # a control: the same layouts, with the next object named
blind: false                  # a control: black images
encoder: sentence-transformers/all-MiniLM-L6-v2   # or a folder that holds it
randomise:                    # for each episode; the cameras' own are in robot.cameras
  friction: [0.3, 0.8]        # objects on the table
  grip: [0.8, 1.3]            # fingers on objects
  gain: 0.12                  # share of each servo's stiffness
  start: 0.05                 # rad around the home pose
  jaw: [-0.15, 1.0]           # rad at the start, since homing leaves the jaw as it is
  colour: 0.1                 # of each object's R, G and B
  light: [0.3, 0.7]
  ambient: [0.25, 0.5]
  zoom: 0.03
  supply: [4.5, 7.4]          # V: from the kit's 5 V, sagging, to the servos' rated voltage
  servos:                     # ranges, as a fit gives them; default: as the model has them
    stiffness_gain: null      # factor, besides `gain`
    damping_gain: null        # factor
    friction: null            # N m, dry
    armature: null            # kg m²
    delay: null               # s, from a goal to its servo

# Six tables list the terms in use; null drops one. docs/terms.md explains them, and how to add yours.
reward:
  success: 1.0
terminations:
  carried_out: {}             # a success
events: {}
commands: {}
curriculum: {}
sensors: {}
