"""Training and scoring of pattern designs."""
