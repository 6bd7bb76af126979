# CARLA 0.9.16, for task=driving. Name running servers, or set CARLA_ROOT to have them started.
kind: carla
servers: []                   # HOST:PORT of each to attach to; never stored with a run or bundle
start: 1                      # with no `servers`: how many to start from CARLA_ROOT
port: 2000                    # the first one's; each takes three
gpus: [0]                     # shared out in turn; [] runs them without a renderer
quality: Epic                 # or Low
traffic_manager_port: null    # the first server's, on this machine; default: free ones
check_version: true           # refuse a server whose release is not the client's
tick_hz: 20                   # at least; a control step is a whole number of ticks
vehicle: vehicle.lincoln.mkz_2020
weather: null                 # a preset such as WetSunset; default: the route's, or ClearNoon
crossing_chance: 0.03         # that a pedestrian crosses the road, for each 3 m walked
video: false                  # film each evaluated route
video_size: [640, 360]
timeout: 30.0                 # s, the deadline of a step and of any small call
load_timeout: 300.0           # s, of loading a town, and of filling it with actors
start_timeout: 180.0          # s for a server to start, or for an attached one to come back
frame_timeout: 2.0            # s for the camera's image, which else counts as dropped
retries: 2                    # more tries of a route on which the simulator failed
resume: null                  # the output folder of an evaluation to go on with
