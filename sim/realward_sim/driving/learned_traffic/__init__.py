"""Learned traffic, after RIFT (Chen et al., 2025): its data, closed loop, reward and metrics."""
