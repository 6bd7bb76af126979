kind: hold_angle
rate_hz: 50
episode_seconds: 3
commands: {knob: {}}
reward: {on_angle: 1.0}
terminations: {too_high: {}}
