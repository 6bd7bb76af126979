"""Training's dynamics, replayed on logged commands for many candidate robots at once.

Arrays are (candidates, windows, steps, ...). A prediction has one more step than its commands.
"""
