"""A room with an object to sense.

`scene` is the room. A smooth object is a `solid`, whose echoes `optics` works out by physical
optics. A rough one is the evenly radiating points of `objects`.
"""
