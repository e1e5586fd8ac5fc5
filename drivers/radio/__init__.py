"""Software radios."""
