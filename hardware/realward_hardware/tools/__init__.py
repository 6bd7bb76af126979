"""Commands that run on the robot's computer without ROS 2."""
