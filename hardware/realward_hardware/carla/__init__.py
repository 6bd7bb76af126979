"""The client side of driving in CARLA: coordinate frames, signals and vehicle controls."""
