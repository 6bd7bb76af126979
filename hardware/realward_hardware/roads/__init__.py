"""Road maps and routes, shared by the simulators and the car. OpenDRIVE's frame: y is north."""
