"""Learners, one to a file, and the plumbing that they share."""
