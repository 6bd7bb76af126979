# The 146 actor and 28 critic inputs of Learning to Fly in Seconds.
actor:
  position_error: {term: world_vector, channel: position, minus: target_position, limit: 0.6}
  rotation_matrix: {}
  velocity_error: {term: world_vector, channel: linear_velocity, minus: target_velocity, limit: 2.0}
  angular_velocity: {term: channel, channel: angular_velocity}
  action_history: {steps: 32}
critic_sees_actor: false
critic:
  position_error: {term: world_vector, channel: true_position, minus: target_position}
  rotation_matrix: {channel: true_orientation}
  velocity_error: {term: world_vector, channel: true_linear_velocity, minus: target_velocity}
  angular_velocity: {term: channel, channel: true_angular_velocity}
  force: {term: channel, channel: disturbance_force}
  torque: {term: channel, channel: disturbance_torque}
  rotor_speed: {term: channel, channel: rotor_speed}
action:
  map: squared
