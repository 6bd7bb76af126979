# The actor of SAC and SRL as published.
kind: network
hidden: [256, 256]
activation: relu
