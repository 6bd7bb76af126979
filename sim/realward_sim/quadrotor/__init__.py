"""The batched quadrotor simulator and its hover and tracking task."""
