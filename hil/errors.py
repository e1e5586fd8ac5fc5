"""Errors whose message is meant for the operator: where, what went wrong, and what to do."""


class HilError(Exception):
    """The command line prints these without a traceback."""


class InputError(HilError):
    """A file or argument is wrong, or past a stated limit."""


class DeviceError(HilError):
    """A device cannot do what was asked, and asking again would not help."""


class DeviceFault(DeviceError):
    """An exchange failed, so the device's state is unknown. Reopening it may cure that."""


class Stopped(HilError):
    """The operator stopped the run between two points."""
