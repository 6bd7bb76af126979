# The legged inputs, and the shape of the ground around the feet.
defaults:
  - legged
  - _self_

actor:
  height_scan: {behind: 0.3, ahead: 0.6, aside: 0.2}
