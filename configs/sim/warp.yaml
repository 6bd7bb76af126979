# Warp kernels, on a CPU or a GPU.
kind: warp
