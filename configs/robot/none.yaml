# No robot, for a task that brings its own.
kind: none
