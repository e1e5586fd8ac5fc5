"""Plans, the measurement engine, the journal, run files and export."""
