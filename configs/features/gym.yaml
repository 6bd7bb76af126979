# A Gymnasium environment's observation as it comes.
actor:
  observation: {term: channel, channel: observation}
critic_sees_actor: true
critic: {}
action:
  map: linear
