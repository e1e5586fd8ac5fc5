"""Training and scoring of the completion models."""
