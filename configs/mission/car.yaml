# Drive routes in traffic, and score them beside the same ones in the training simulator.
kind: drive
episodes: 3
route_length: 100             # m, of a random route
map: ${trained:task.map}      # an OpenDRIVE file; default: generated towns that training never saw
routes: null                  # a leaderboard route file; default: random routes
rules: ${trained:task.rules}
vehicles: ${trained:task.vehicles}
pedestrians: ${trained:task.pedestrians}
traffic: ${trained:task.traffic}
hazards: true                 # those of training
task: ${trained:task}         # for the rest
robot: ${trained:robot}       # routes keep to what it can steer
obstacles: points             # found with the lidar; or boxes, the true ones
limits:                       # of the supervisor
  max_speed: 14.0             # m/s
  max_steering_rate: 1.5      # rad/s
  max_route_error: 5.0        # m
  braking: 5.0                # m/s², on a fault
min_score: 50.0               # of driving_score, out of 100
max_score_loss: 10.0          # points of driving_score below the training simulator's
