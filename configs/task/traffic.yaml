# Background vehicles learn to drive, around the expert's car.
defaults:
  - driving
  - _self_

kind: traffic
stage: imitation              # or closed_loop

# Imitation learns from task.recordings, or else from logs of the rule-based traffic.
moments: 500000               # that are logged; 1.6 kB each
standing_share: 0.3           # that is kept of those in which nothing moves
held_out: 0.2                 # of the vehicles in task.recordings, for scoring

# The closed loop's reward, per tenth of a second. The first seven weights of `normal` are RIFT's.
style: normal
styles:
  normal:
    collision: 20.0           # and the speed; it ends a rollout
    off_road: 5.0
    comfort: 0.8
    alignment: 0.5
    centring: 0.6
    velocity: 0.1
    time: 0.1
    signal: 20.0              # for running a red light or a stop sign; above 0, it ends a rollout
    speeding: 0.1             # per m/s over the limit
    pressure: 0.0             # for being within 3 s of meeting the car
    caution: 1.0              # the share of horizon.stretch and widening that counts as a collision
  aggressive:
    collision: 15.0
    off_road: 5.0
    comfort: 0.2
    alignment: 0.5
    centring: 0.3
    velocity: 0.2
    time: 0.1
    signal: 20.0
    speeding: 0.1
    pressure: 8.0
    caution: 0.0
horizon:                      # of the rollouts
  seconds: 4.0
  discount: 0.98
  margin: 1.1                 # the others' boxes are this much larger,
  stretch: 2.0                # and while they move, this much longer too,
  widening: 1.3               # and by the end this much wider
