# @package _global_
# Hover and tracking on randomised Crazyflies, with PPO.
steps: 6000000
