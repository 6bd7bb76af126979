# Copy this file, add the parameters that docs/ros.md lists, and pass it as parameters:=FILE.
/**/driver_node:
  ros__parameters:
    stamped_cmd_vel: false
/**/policy_node:
  ros__parameters:
    stamped_cmd_vel: false
