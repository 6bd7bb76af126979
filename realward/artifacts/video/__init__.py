"""Draws scenes and writes videos, in NumPy: it needs no display, GPU, OpenGL or compiler."""
