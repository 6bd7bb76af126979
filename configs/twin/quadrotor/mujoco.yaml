# A Crazyflie in MuJoCo, standing on a floor.
kind: mujoco_crazyflie
airframe: rl_tools            # or system_id, pybullet_drones, crazyflow
payload: 0.0                  # kg, at the centre of mass
delay: 0.008                  # s, from command to rotor
air_density: 1.2              # kg/m³
drag: 0.0                     # 1/s: deceleration per m/s, as from the rotors
changes:                      # in place of the airframe's own; units as in robot/crazyflie.yaml
  mass: null
  inertia: null               # [x, y, z]
  arm: null
  torque_per_thrust: null
  max_thrust: null
  lag_up: null
  lag_down: null
floor: 0.06                   # m: its z, which no positioning system puts at exactly zero
start_yaw: 0.0                # rad
noise:                        # Gaussian deviation per axis
  position: 0.002             # m
  orientation: 0.003          # rad
  velocity: 0.01              # m/s
  angular_velocity: 0.02      # rad/s
flow_deck:                    # its errors along x and y, drawn anew for each flight
  enabled: false
  drift: 0.01                 # m/s: Gaussian deviation of the velocity's bias
  lag: [0.02, 0.08]           # s: time constant of the velocity
radio:                        # between a driver and the twin, each way
  jitter: 0.006               # s: the greatest delay of a packet
  loss: 0.01                  # share of setpoints and telemetry
  corruption: 0.002           # further share: telemetry arrives garbled, and a setpoint is dropped
battery:                      # as a driver reads it
  volts: 4.1                  # at rest, at the start
  sag: 0.45                   # V, in a hover
  minutes: 7.0                # of hover from 4.2 to 3.3 V at rest
