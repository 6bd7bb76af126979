"""What driving in CARLA takes besides a server: its frames, signals and vehicle controls."""
