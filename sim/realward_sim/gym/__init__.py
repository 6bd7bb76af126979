"""Any continuous-control Gymnasium environment, as a task."""
