# What a legged robot can measure, with short memories and a gait clock.
actor:
  gravity: {}
  angular_velocity: {term: channel, channel: angular_velocity}
  command: {term: channel, channel: velocity_command}
  joint_offset: {}
  joint_velocity: {term: channel, channel: joint_velocity}
  joint_travel: {term: change, channel: joint_position, seconds: 0.08}
  action_history: {steps: 1}
  action_filter: {seconds: [0.08]}
  gait_clock:
    frequency: ${task.gait.frequency}
    linger: ${task.gait.linger}
critic_sees_actor: true
critic:
  base_velocity: {term: channel, channel: base_velocity}
  base_height: {term: channel, channel: base_height}
  foot_contact: {term: channel, channel: foot_contact}
  foot_clearance: {term: channel, channel: foot_clearance}
  body_parameters: {term: channel, channel: body_parameters}
action:
  map: offset
  scale: 0.25
symmetric: true
