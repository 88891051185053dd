"""Fine-tune a DINOv2 teacher, and distil it into a WCIRS network.

The frames, the augmentation and the targets stay on the training device, and no training step
synchronises with the host. Unless stated otherwise, images are batch x RGB x height x width floats
from 0 to 255, and coordinates run from -1 to 1, as in `grid_sample`.
"""
