"""Found-RL (arXiv 2602.10458): slow teachers' answers, kept in replay, guide a fast learner."""
