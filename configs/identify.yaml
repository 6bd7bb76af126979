defaults:                     # adjust the nominal robot with robot.KEY=VALUE
  - _self_
  - robot: null               # crazyflie, go2, so101 or car; or quadruped, with robot.model=

log: ???                      # an MCAP recording, a ROS bag, a Crazyflie's uSD log, or a CSV file
validate: null                # another log to score on; default: the last 30% of this one
columns: null                 # a column map, for a CSV or a bag whose layout is not recognised
out: null                     # default: a new folder under runs/. It is what fit= takes.
plugins: []                   # modules to import, that register your own robots
known: {}                     # values measured otherwise, as in known.wheelbase=2.7
spread: 0.15                  # training's ranges reach at least this share either side of a value
propellers: 2.1+              # Crazyflie, for a log of PWM: or legacy, thrust_upgrade, brushless
battery_voltage: 3.7          # Crazyflie: V under load, for a log of PWM that has none
supply_voltage: 5.0           # SO-101: V of its supply, for a log that has none
threads: null                 # CPU threads; default: every core, or OMP_NUM_THREADS
