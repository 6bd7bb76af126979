kind: aeropendulum
length: 0.3                   # m, from the hinge to the fan
thrust: 0.6                   # N, at full throttle
mass: [0.055, 0.07]           # kg, as if all at the fan
lag: [0.05, 0.12]             # s, of the fan
knob: [0.3, 0.9]              # rad
