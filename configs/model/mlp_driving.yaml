# Two hidden layers, for a car.
kind: network
hidden: [128, 96]
activation: silu
