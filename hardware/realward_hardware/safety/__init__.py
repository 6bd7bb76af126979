"""The supervisor, and what safety means for each family of robots."""
