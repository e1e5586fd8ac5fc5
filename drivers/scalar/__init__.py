"""Receivers that give one number a point, such as a modem's RSRP or a link's throughput."""
