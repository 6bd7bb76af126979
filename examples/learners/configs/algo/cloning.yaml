# Behaviour cloning from a recording. A step is one sample. It needs plugins=[cloning].
kind: cloning
num_envs: 1                   # none is stepped
dataset: ${dataset}
batch_size: 256
updates: 20                   # between two lines of the log
learning_rate: 2.0e-3
