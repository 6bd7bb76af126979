"""What commands store and open: run folders, checkpoints, results and reports."""
