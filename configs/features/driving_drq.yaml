# A car whose actor and critics both see the bird's-eye image, through shared convolutions.
actor:
  speed: {term: channel, channel: speed}
  yaw_rate: {term: channel, channel: yaw_rate}
  speed_margin: {cornering: 4.0, braking: 2.0}
  stop_lines: {nose: 2.45}
  action_filter: {seconds: [0.2]}
  birds_eye: {term: channel, channel: birds_eye, scale: 0.003921569}
critic_sees_actor: false
critic:                       # besides the image
  speed: {term: channel, channel: speed}
  yaw_rate: {term: channel, channel: yaw_rate}
  speed_margin: {cornering: 4.0, braking: 2.0}
  stop_lines: {nose: 2.45}
  standing: {term: channel, channel: standing}
action:
  map: linear
