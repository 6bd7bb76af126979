# A recurrent actor: hidden layers, then a GRU. For algo=ppo.
kind: network
hidden: [64]
activation: silu
recurrent_size: 32
