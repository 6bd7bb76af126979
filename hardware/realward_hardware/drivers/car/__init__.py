"""A car behind any drive-by-wire base."""
