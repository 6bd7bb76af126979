"""The training loop, with its logs, its workers and resuming."""
