# An SO-101 follower. Put the cameras where yours are: a policy has seen no other view.
kind: arm
cameras:                      # by name; null leaves one out
  front:
    mount: base               # x forward, y left, z up from the table
    position: [0.5, 0.0, 0.45]
    look_at: [0.18, 0.0, 0.0]
    up: [0.0, 0.0, 1.0]
    field_of_view: 46.0       # degrees across the central square
    pixels: 48
    shift: 0.015              # m, by which each episode may move it on each axis
    tilt: 2.0                 # degrees, likewise
  wrist:
    mount: gripper            # x along the fingers, z from the fixed finger to the jaw
    position: [0.04, 0.045, 0.012]
    look_at: [0.16, 0.0, 0.012]
    up: [0.0, 1.0, 0.0]
    field_of_view: 90.0
    pixels: 48
    shift: 0.002
    tilt: 1.0
