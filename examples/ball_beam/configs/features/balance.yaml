actor:
  ball: {term: channel, channel: ball}
  speed: {term: channel, channel: speed}
  target: {term: channel, channel: target}
critic_sees_actor: true
critic:
  slope: {term: channel, channel: slope}
  lag: {term: channel, channel: lag}
action: {map: linear}
