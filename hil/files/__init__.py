"""Reading the files that people type or save, and writing files without losing any."""
