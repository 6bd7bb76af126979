"""Training and evaluation on CARLA servers, each behind a worker process of its own."""
