# Sequence Reinforcement Learning: a run of actions from one observation. More keys: sac.yaml.
# The model's hidden layers give the first state of a GRU that is as wide as the last of them.
defaults:
  - sac
  - _self_

kind: srl
sequence_length: 16           # actions that the actor is trained to give from one observation
decision_steps: null          # steps per observation, in training and in a bundle; default: those
chunk_steps: null             # steps in a bundle's chunk; default: half as many again, to spare
blend_steps: 0                # a robot fades between chunks over this many; training never does
actor_every: 4
actor_batch_size: 64          # sequences in an actor update
dynamics_hidden: [128, 128]   # the learned model; it has the critics' activation
