"""What scoring a policy takes, besides the task's own evaluation."""
