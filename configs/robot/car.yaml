# A saloon car of the size of CARLA's Lincoln MKZ. Each range is drawn anew for every episode.
kind: car
name: car
length: 4.9                   # m
width: 2.0
acceleration: [-8.0, 3.0]     # m/s², the limits of the command
steering_limit: 0.7           # rad
wheelbase: [2.7, 3.0]         # m
acceleration_lag: [0.1, 0.35] # s, first order, from command to effect
steering_lag: [0.08, 0.25]
acceleration_gain: [0.8, 1.1] # what the car delivers of the command
steering_gain: [0.9, 1.1]
steering_offset: [-0.005, 0.005]  # rad
understeer: [0.0, 0.004]      # rad per m/s² sideways
grip: [7.0, 9.5]              # m/s², the most that the tyres give
delay: [0.0, 0.1]             # s until a command starts to act; at most one control step
