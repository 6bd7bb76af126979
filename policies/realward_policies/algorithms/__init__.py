"""Learners, one to a file, and the returns, critics and schedules that they share."""
