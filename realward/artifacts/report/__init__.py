"""A self-contained HTML report: metrics, plots and short videos."""
