"""A self-contained HTML report: figures, plots and an animation."""
