"""What stands in front of the surface."""
