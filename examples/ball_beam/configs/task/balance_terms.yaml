kind: balance_terms
rate_hz: 25
episode_seconds: 4
commands: {target: {}}
reward: {near: 1.0}
terminations: {fell: {}}
