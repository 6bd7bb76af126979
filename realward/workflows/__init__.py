"""One module per verb. Each has `run(overrides)`, which takes the words after the verb."""
