# The one airframe of Learning to Fly in Seconds. Keys are explained in crazyflie.yaml.
kind: quadrotor
name: crazyflie
thrust_limit: 0.148829               # 3.16e-10 N/RPM² at 21,702 RPM

mass: [0.027, 0.027]
inertia_xy: [3.85e-6, 3.85e-6]
inertia_y_over_x: [1.0, 1.0]
inertia_z_over_x: [1.55, 1.55]
arm: [0.028, 0.028]
torque_per_thrust: [0.005964552, 0.005964552]

max_thrust: [0.148829, 0.148829]
idle_share: [0.0, 0.0]
linear_share: [0.0, 0.0]
lag_up: [0.15, 0.15]
lag_down: [0.15, 0.15]
delay: [0.0, 0.0]

drag: [0.0, 0.0]
thrust_gain: [1.0, 1.0]
rotor_gain: [1.0, 1.0]
