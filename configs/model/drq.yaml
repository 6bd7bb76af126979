# A convolutional network that is small enough for a CPU. features.actor must have one image.
kind: raster
picture: [7, '${task.raster.pixels}', '${task.raster.pixels}']
channels: [16, 32, 32]
kernels: [4, 3, 3]
strides: [2, 2, 2]
vector_hidden: [64]           # for the other features
hidden: [128, 96]             # for both together
activation: relu
