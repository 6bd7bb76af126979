# A car that sees the bird's-eye image. Its critic keeps the vectors, which cost far less.
actor:
  speed: {term: channel, channel: speed}
  yaw_rate: {term: channel, channel: yaw_rate}
  speed_margin: {cornering: 4.0, braking: 2.0}
  action_history: {steps: 1}
  birds_eye: {term: channel, channel: birds_eye, scale: 0.00392157}
critic_sees_actor: false
critic:
  speed: {term: channel, channel: speed}
  route_shape: {metres: [0, 2, 4, 6, 10, 16, 24, 40]}
  speed_margin: {cornering: 4.0, braking: 2.0}
  stop_lines: {nose: 2.45}
  in_the_way: {seconds: [0.0, 1.0, 2.5], length: '${robot.length}', width: '${robot.width}'}
  standing: {term: channel, channel: standing}
action:
  map: linear
