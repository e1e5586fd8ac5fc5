"""The firmware of each kind of board."""
