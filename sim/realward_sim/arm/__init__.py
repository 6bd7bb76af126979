"""An SO-101 arm at a table, told in words what to do."""
