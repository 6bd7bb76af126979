"""Writes a policy as ONNX and as C, and checks both against it."""
