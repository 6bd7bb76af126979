# The actor of Learning to Fly in Seconds.
kind: network
hidden: [64, 64]
activation: tanh
