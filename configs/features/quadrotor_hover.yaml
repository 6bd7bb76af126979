# The least that hovering on one known airframe needs. One lag on the actions gives rotor speeds.
actor:
  position_error: {term: world_vector, channel: position, minus: target_position, limit: 0.5, to_body: true}
  velocity_error: {term: world_vector, channel: linear_velocity, minus: target_velocity, limit: 2.0, to_body: true}
  rotation_matrix: {}
  angular_velocity: {term: channel, channel: angular_velocity}
  position_integral: {seconds: 2.0, limit: 0.15}
  action_filter: {seconds: [0.15]}
critic_sees_actor: true
critic:
  force: {term: world_vector, channel: disturbance_force, to_body: true}
  torque: {term: channel, channel: disturbance_torque, scale: 1.0e+4}
action:
  map: squared
