# DrQ-v2 with Found-RL's guidance. The other keys are explained in sac.yaml and guided_sac.yaml.
kind: drq
num_envs: 64
replay_size: 40000            # a transition holds two images, at a byte a pixel
batch_size: 64
updates_per_step: 4
actor_every: 1
warmup_steps: 1024            # before the first update
learning_rate: 5.0e-4
discount: 0.98
target_rate: 0.02
normalise: true
memory_steps: 16              # for a recurrent model: the steps that an update looks back over
trunk: 64                     # the critics' summary of the image
critic_hidden: [128, 64]
critic_activation: relu
initial_std: 0.4              # of the noise on actions in -1..1; it falls in a straight line
final_std: 0.1
std_steps: 50000
noise_clip: 0.3               # in updates
max_gradient_norm: 1.0
shift: 1                      # px; each batch is either shifted by up to this,
rotation: 2.0                 # or turned by up to so many degrees

vmr: {enabled: true, margin: 0.05, weight: 1.0, hold_steps: 100000, end_steps: 300000}
awag: {enabled: true, temperature: 0.2, max_weight: 20, weight: 0.03, end_steps: 1000000}
clip_bonus: {enabled: false, weight: 0.01}
answered_share: 0.125
trusted_after: 2000
