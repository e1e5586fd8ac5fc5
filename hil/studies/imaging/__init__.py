"""Training and scoring of the wideband model, which learns an object's shape from its echo images.

The network is a 3D U-Net (Ronneberger, Fischer and Brox, MICCAI 2015) on views that are pooled by
their mean and maximum. It minimises cross-entropy plus one less the soft IoU. Every example goes
through the simulator's physical optics and the product's own imaging.

`benches` and `objects` draw a case, `examples` measures it, `batches` feeds `network`, `train`
joins these, and `score` tests the product from end to end.
"""
