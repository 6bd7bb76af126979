"""C kernels that training uses on a CPU, in place of many small torch operations."""
