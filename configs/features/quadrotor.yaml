# Errors in the body frame, with short memories from which an actor can tell its airframe.
actor:
  position_error: {term: world_vector, channel: position, minus: target_position, limit: 0.5, to_body: true}
  velocity_error: {term: world_vector, channel: linear_velocity, minus: target_velocity, limit: 2.0, to_body: true}
  target_acceleration: {term: world_vector, channel: target_acceleration, limit: 6.0, to_body: true}
  rotation_matrix: {}
  angular_velocity: {term: channel, channel: angular_velocity}
  position_integral: {seconds: 2.0, limit: 0.15}
  acceleration: {term: change, channel: linear_velocity, seconds: 0.1, to_body: true}
  angular_acceleration: {term: change, channel: angular_velocity, seconds: 0.03}
  target_jerk: {term: change, channel: target_acceleration, seconds: 0.05, to_body: true}
  action_filter: {seconds: [0.03, 0.15]}
critic_sees_actor: true
critic:
  rotor_speed: {term: channel, channel: rotor_speed}
  force: {term: world_vector, channel: disturbance_force, to_body: true}
  torque: {term: channel, channel: disturbance_torque, scale: 1.0e+4}
  airframe: {term: channel, channel: airframe}
action:
  map: linear
