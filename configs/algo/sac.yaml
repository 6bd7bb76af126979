# Soft Actor-Critic with a learned temperature, at its published settings.
kind: sac
num_envs: 1
replay_size: 1000000
batch_size: 256
updates_per_step: 1           # critic updates per step of all worlds, once replay holds a batch
actor_every: 1                # critic updates per actor update
random_steps: 10000           # the first steps take uniform random actions
learning_rate: 3.0e-4         # of every network, and of the temperature
final_learning_rate: null     # if set, the rate falls to it in a straight line over `steps`
discount: 0.99
target_rate: 0.005
initial_temperature: 1.0
entropy_per_action: -1.0      # nats that the temperature steers to, with actions in -1..1
normalise: true               # scale inputs by their running statistics; either way, clip to ±10
critic_hidden: [256, 256]
critic_activation: relu
memory_steps: 16              # with model=gru: the steps that an update looks back over
