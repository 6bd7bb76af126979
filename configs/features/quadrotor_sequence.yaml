# For slow observations: errors in the body frame, and memories that need no quick sensor.
actor:
  position_error: {term: world_vector, channel: position, minus: target_position, limit: 0.5, to_body: true}
  velocity_error: {term: world_vector, channel: linear_velocity, minus: target_velocity, limit: 2.0, to_body: true}
  target_acceleration: {term: world_vector, channel: target_acceleration, limit: 6.0, to_body: true}
  rotation_matrix: {}
  angular_velocity: {term: channel, channel: angular_velocity}
  position_integral: {seconds: 2.0, limit: 0.15}
  action_filter: {seconds: [0.04, 0.15, 0.5]}
critic_sees_actor: true
critic:
  rotor_speed: {term: channel, channel: rotor_speed}
  force: {term: world_vector, channel: disturbance_force, to_body: true}
  torque: {term: channel, channel: disturbance_torque, scale: 1.0e+4}
  airframe: {term: channel, channel: airframe}
action:
  map: linear
