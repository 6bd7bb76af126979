# SimpleVLA-RL: groups from one start, dynamic sampling, clip-higher, temperature, no KL.
kind: vla_grpo
num_envs: 128                 # episodes in a round
group_size: 8
groups: 10                    # rounds go on until this many are kept,
max_rounds: 4                 # or this often
keep: [0.1, 0.9]              # the success rates of the groups that are kept, if only success is rewarded
temperature: 1.6
max_delay: 8                  # steps by which a group's chunks may come late
min_delay: 0                  # and by which they must
clip_low: 0.2
clip_high: 0.28
epochs: 2
minibatch_episodes: 64
learning_rate: 1.0e-4
final_rate_share: 0.3         # it falls in a straight line
tune_backbone: auto           # auto: only SmolVLM's LoRA
backbone_learning_rate: 1.0e-5
max_gradient_norm: 1.0
