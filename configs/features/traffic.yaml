# A traffic planner reads the car's channels whole, and gives its plan in metres.
actor:
  traffic_scene: {}
critic_sees_actor: true       # there is no critic
critic: {}
action:
  map: offset
