kind: beam
reach: 0.4                    # m from the pivot to each end
max_slope: 0.25               # rad
lag: [0.03, 0.1]              # s, of the servo; drawn for each episode
