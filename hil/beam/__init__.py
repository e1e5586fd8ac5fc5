"""Camera-guided beam selection (Jiang, Hindy and Alkhateeb, arXiv:2211.07563), as a closed loop.

`detectors` find boxes, `tracking` follows them, the `predictor` maps them to beams, and `probing`
settles which to hold. `pipeline` runs those stages, and `select` and `calibrate` are the two jobs.
"""
