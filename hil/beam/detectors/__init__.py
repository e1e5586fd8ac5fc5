"""Boxes from frames: background subtraction, ArUco tags, an ONNX network, or another program."""
