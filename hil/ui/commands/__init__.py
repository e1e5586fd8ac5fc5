"""One module for each group of commands. Each imports its heavy libraries when called."""
