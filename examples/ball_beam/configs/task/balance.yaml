kind: balance
rate_hz: 25
episode_steps: 100
