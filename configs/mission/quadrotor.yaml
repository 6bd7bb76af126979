# Take off, hover, fly a 2 m by 1 m figure-eight, and land.
kind: flight
height: 1.0                   # m above the floor
period: 5.5                   # s a lap
laps: 2
controller: onnx              # or firmware: the compiled on-board app, under its own supervisor
observation_hz: null          # how often the policy sees the sensors; the supervisor always does
limits:                       # of the supervisor
  max_tilt: 1.3               # rad
  max_speed: 4.0              # m/s
  fence_radius: 3.0           # m
  fence_height: 2.5           # m above the floor
pass_marks:
  hover_error: 0.10           # m: the mean over the hover's last second
  tracking_error: 0.20        # m: RMS over the figure-eight
  touchdown_speed: 1.0        # m/s
