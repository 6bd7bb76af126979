# The same, with the recorded future for the learner alone.
defaults:
  - traffic
  - _self_

critic_sees_actor: false
critic:
  future: {term: channel, channel: future}
  future_mask: {term: channel, channel: future_mask}
