"""ROS 2 nodes around `realward_hardware`: messages in, messages out."""
