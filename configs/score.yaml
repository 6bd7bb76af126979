results: ???                  # a results JSON from the CARLA leaderboard's evaluator, or from eval
rules: null                   # 1.0, 2.0, 2.1, longest6 or bench2drive; default: those that wrote the file
out: null                     # default: a new folder under runs/
