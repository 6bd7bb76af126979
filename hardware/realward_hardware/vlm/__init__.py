"""What a foundation model is shown and asked about a driving scene, and how it is understood."""
