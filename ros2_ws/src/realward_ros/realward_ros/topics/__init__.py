"""Channels as standard ROS 2 messages, in both directions."""
