"""Isaac Lab's tasks and legged_gym-style environments. Importing this loads neither."""
