"""`python -m realward_ros.teleop_node`: teleoperation, with cameras that may be image topics."""

from realward_ros.robots.teleop import main

if __name__ == "__main__":
    main()
