# TD3 with asymmetric critics, at the settings of Learning to Fly in Seconds.
kind: td3
num_envs: 20
replay_size: 300000
batch_size: 256
updates_per_step: 2           # critic updates per step of all worlds: one per 10 transitions
actor_every: 2                # critic updates per actor update
critic_warmup_steps: 15000
actor_warmup_steps: 30000
learning_rate: 1.0e-3
weight_decay: 0.05            # times the learning rate, per update
discount: 0.99
target_rate: 0.005
exploration_std: 0.1
target_noise_std: 0.2
target_noise_clip: 0.5
normalise: false              # scale inputs by their running mean and deviation
critic_hidden: [64, 64]
critic_activation: tanh
memory_steps: 16              # with model=gru: the steps that an update looks back over
