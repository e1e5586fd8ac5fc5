"""RIS boards and other serial devices."""
