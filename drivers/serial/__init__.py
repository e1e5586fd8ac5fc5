"""Serial ports, and sockets that stand for them."""
