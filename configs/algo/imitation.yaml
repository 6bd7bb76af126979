# Open-loop imitation for a traffic planner. A step is one recorded moment.
kind: imitation
num_envs: ${sized:256,2048}  # moments per update: on a CPU, and on a GPU (untuned)
updates: 50                   # between two lines of the log
learning_rate: 4.0e-3         # falls along a cosine over `steps`
warm_up: 0.02                 # the share of `steps` over which it first rises
weight_decay: 0.01
max_gradient_norm: 2.0
