"""Where learners draw their data from: rollouts, replay, datasets, recordings and teachers."""
