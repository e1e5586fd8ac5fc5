"""A run on disk: its journal, and the HDF5 file that is written from it."""
