# Crazyflie 2.x airframes. Every episode draws uniformly from each [low, high] range.
# The ranges cover the four published parameter sets listed in docs/quadrotor.md.
kind: quadrotor
name: crazyflie
thrust_limit: 0.15                   # N: the most that the policy may ask of one rotor

mass: [0.026, 0.034]                 # kg
inertia_xy: [9.0e-6, 17.5e-6]        # kg m², about body x
inertia_y_over_x: [0.95, 1.10]
inertia_z_over_x: [1.5, 2.0]
arm: [0.027, 0.034]                  # m: each rotor's offset along x and along y
torque_per_thrust: [0.004, 0.026]    # m

# At speed s in 0..1 a rotor gives max_thrust * (idle + linear * s + (1 - idle - linear) * s²).
max_thrust: [0.108, 0.150]           # N
idle_share: [0.0, 0.17]
linear_share: [-0.11, 0.31]
lag_up: [0.0, 0.15]                  # s: time constant while speeding up
lag_down: [0.0, 0.26]                # s: while slowing down; never less than lag_up
delay: [0.0, 0.015]                  # s: from command to rotor

drag: [0.0, 0.4]                     # 1/s: deceleration per m/s; drawn for plane and axis apart
thrust_gain: [0.9, 1.1]              # thrust given over thrust wanted, for all rotors...
rotor_gain: [0.96, 1.04]             # ...times this for each one
