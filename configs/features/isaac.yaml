# An Isaac task's own vectors. Without a critic group, critic_observation repeats the actor's.
actor:
  observation: {term: channel, channel: observation}
critic_sees_actor: false
critic:
  observation: {term: channel, channel: critic_observation}
action:
  map: offset
  scale: 1.0                  # SAC and TD3 act within plus and minus this
