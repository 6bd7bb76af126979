"""One folder and one record for each family of robots."""
