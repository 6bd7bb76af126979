"""A planner for background vehicles, and RIFT's two stages of learning it (Chen et al., 2025)."""
