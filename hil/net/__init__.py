"""ZeroMQ messages, the live bus and remote devices."""
