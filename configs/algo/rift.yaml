# Closed-loop fine-tuning of a traffic planner's scores. A step is one planning period of one row.
kind: rift
objective: rift               # or grpo, reinforce
num_envs: ${sized:192,1536}  # on a CPU, and on a GPU (untuned); three critical vehicles to a world
round_steps: 24               # which gives about 4,096 states a round on a CPU
epochs: 8
batch_size: ${sized:256,2048}
learning_rate: 1.0e-3         # falls in a straight line over `steps`...
final_learning_rate: 5.0e-5   # ...to this
weight_decay: 1.0e-5
max_gradient_norm: 0.5
clip: 0.2
dual_clip: 3.0                # a negative advantage counts at most this many times
kl_weight: 0.2                # for grpo alone, against stage 1
