"""The version and the names that a recording's writer and readers agree on."""

FORMAT_VERSION = 1
METADATA = "realward"  # the name of the metadata record, and the key of a channel's description
TOPIC_PREFIX = "/realward/"
MODE = "mode"  # the topic of the supervisor's mode
ODOMETRY = "/odom"
