# Carry out instructions through the real driver, beside the same ones in the training simulator.
kind: manipulate
episodes: 60
seconds: ${trained:task.episode_seconds}
latency: 0.2                  # s from an observation to its chunk; earlier chunks play meanwhile
limits:                       # of the supervisor
  max_speed: 3.0              # rad/s, of a joint's goal
  max_tracking_error: 0.25    # rad, of a joint that is not gaining on its goal
pass_marks:
  success_rate: 0.25          # at least
  success_loss: 0.1           # at most this far below the training simulator's
