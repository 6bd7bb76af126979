# A recurrent actor: hidden layers, then a GRU.
kind: network
hidden: [64]
activation: silu
recurrent_size: 32
