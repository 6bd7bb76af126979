# The task picks its own engine for the device.
kind: auto
