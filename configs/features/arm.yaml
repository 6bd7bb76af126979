# What the head reads besides its backbone, which reads the cameras and the instruction.
actor:
  joint_offset: {}
critic_sees_actor: true       # only vla_ppo has a critic
critic:
  time_left: {term: channel, channel: time_left}
action:
  map: offset                 # not used: the model's tokens give the targets
