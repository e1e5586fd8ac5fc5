"""Training and scoring of the small detector."""
