"""A self-contained HTML report: metrics, plots and an animation."""
