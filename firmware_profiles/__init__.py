"""Board profiles and the reference firmware."""
