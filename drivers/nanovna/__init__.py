"""The NanoVNAs, which speak their own protocols on a serial port."""
