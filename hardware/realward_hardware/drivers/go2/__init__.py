"""The Unitree Go2, over Cyclone DDS. It needs the go2 extra."""
