# Keep small the `error` that the twin's truth() gives. The default for a family without a mission.
kind: regulate
episodes: 5
seconds: 6                    # an episode; its second half is scored
max_error: null               # a pass mark; in any case it must clearly beat a robot at rest
