"""Follow boxes and radios from frame to frame.

`tracks` assigns boxes by the Hungarian method, as SORT does (Bewley et al., arXiv:1602.00763).
`kalman` filters each radio's place x and velocity v, with x' = x + v dt and white acceleration
(Kalman, 1960). `reacquisition` proposes where a lost radio may be, and `jolts` sees a knock.
`ground_plane` finds the carrier among the boxes of a camera far from the surface.

The constants at the top of each module were tuned on seeds of the simulated street that are not
scored, and on the training passes of DeepSense 6G scenario 5. Places are in beams.
"""
