# Follow a route through a town, in traffic.
kind: driving
rate_hz: 10
map: null                     # an OpenDRIVE file, or a folder of them; default: generated towns
routes: null                  # a leaderboard route file; default: random routes
rules: "1.0"                  # for scoring: 1.0, 2.0, 2.1, longest6 or bench2drive
towns: 48                     # how many are generated; scoring draws its own
routes_per_town: 16           # random routes to train on
route_length: 800             # m, of a random route

vehicles: 32                  # besides the car; at any moment one or two are being brought back
pedestrians: 6                # besides those of the hazard
traffic_radius: 110           # m; whoever gets further from the car is brought back, out of sight
traffic: null                 # a traffic bundle or pretrained name, to drive the vehicles that matter
                              # most; `rules` leaves them as they are, but gives the same metrics
recordings: null              # a CommonRoad file or folder, to compare that traffic with
hazards:                      # m driven between two of a kind, on average; null for none.
  cut_in: 300                 # One that is due waits for its chance.
  hard_brake: 400
  red_light_runner: 400
  crossing_pedestrian: 400

noise:                        # uniform, up to this much either way
  speed: 0.05                 # m/s
  actor_position: 0.15        # m
  actor_velocity: 0.3         # m/s
  actor_size: 0.15            # m
raster: null                  # the `birds_eye` channel; see experiment=carl_raster

# Six tables list the terms in use; null drops one. docs/terms.md explains them, and how to add yours.
events:
  hazards: {}                 # as `hazards` says
commands: {}
sensors:                      # each adds its `noise`
  speed: {}
  actors: {}

# Only training uses the rest. Its episodes start anywhere on a route, often in motion.
episode_seconds: 120
reward:
  completion: 1.0             # the weight of CaRL's: route completion in percent, times soft factors
  terminal_penalty: 1.0       # for a collision or a red light
  penalty_seconds: 10         # that the time-to-collision and comfort factors last
  overspeed: 2.23             # m/s over the limit, at which the reward is 0
  max_deviation: 8.0          # m from the route, which ends an episode
terminations:
  collisions_vehicle: {}
  collisions_pedestrian: {}
  collisions_layout: {}
  red_light: {}
  stop_infraction: {}
  route_dev: {}
  vehicle_blocked: {}
  arrived: {}                 # not a failure
curriculum: {}
