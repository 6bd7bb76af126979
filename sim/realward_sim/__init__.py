"""Batched simulators, the tasks that run on them, and twins for rehearsal."""
