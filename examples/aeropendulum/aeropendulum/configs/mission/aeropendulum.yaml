kind: regulate
episodes: 4
seconds: 8
max_error: 0.1                # rad
