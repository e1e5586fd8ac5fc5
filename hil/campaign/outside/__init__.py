"""Control from another program: the [control] job, its requests and its two doors."""
