"""Policies whose observation and action terms were defined by another trainer."""
