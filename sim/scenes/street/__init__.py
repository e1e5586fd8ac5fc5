"""A street with traffic, cameras and a base station."""
