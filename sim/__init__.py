"""The simulator: one seeded world behind byte-level emulators."""
