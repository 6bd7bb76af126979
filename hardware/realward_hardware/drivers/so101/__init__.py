"""The SO-101 arm: its Feetech servo bus, its calibration, the follower and the leader."""
