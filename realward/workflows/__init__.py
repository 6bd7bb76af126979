"""One module per verb. Its `parse(keys)` gives a typed job, and its `run(job)` does the work."""
