# A car's vector observations, measured along its route.
actor:
  speed: {term: channel, channel: speed}
  yaw_rate: {term: channel, channel: yaw_rate}
  route_shape: {metres: [0, 2, 4, 6, 10, 16, 24, 40]}
  lane_change: {}
  speed_margin: {cornering: 4.0, braking: 2.0}
  lawful_stop_lines: {nose: 2.45, sign_nose: 0.8, sign_seconds: 0.9}
  in_the_way: {seconds: [0.0, 1.0, 2.5], length: '${robot.length}', width: '${robot.width}'}
  close_calls: {seconds: [0.7, 1.5, 2.5], least_speed: 2.0, length: '${robot.length}', width: '${robot.width}'}
  action_filter: {seconds: [0.2]}
critic_sees_actor: true
critic:
  standing: {term: channel, channel: standing}
action:
  map: linear
