actor:
  angle: {term: channel, channel: angle}
  rate: {term: channel, channel: rate}
  fan: {term: channel, channel: fan}
  knob: {term: channel, channel: knob}
critic_sees_actor: true
critic: {}
action: {map: linear}
