# CaRL's convolutional network, for a GPU. features.actor must have one image, of this shape.
kind: raster
picture: [7, '${task.raster.pixels}', '${task.raster.pixels}']
channels: [8, 16, 24, 32, 64, 128, 256]
kernels: [5, 5, 5, 5, 3, 3, 3]
strides: [2, 2, 2, 2, 2, 1, 1]
vector_hidden: [256, 256]     # for the other features
hidden: [512, 256, 256, 256]  # for both together
activation: relu
