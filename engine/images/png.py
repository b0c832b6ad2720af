"""PNG files of any depth. Pillow would keep only the high 4 bits of a 12-bit photo's colours."""

import logging

import numpy as np

from callosity.engine.arrays import Pixels
from callosity.engine.images.depth import to_8_bits

_DEPTH_BYTE, _COLOUR_TYPE_BYTE = 24, 25  # in the header chunk, which always comes first
_RGB, _PALETTE, _RGBA = 2, 3, 6

# libpng remarks on odd colour profiles and comments, which cost us nothing.
logging.getLogger("imagecodecs").setLevel(logging.ERROR)


def decoding_bytes_per_pixel(data: bytes, *, has_transparency: bool) -> int:
    sample_bytes = 2 if data[_DEPTH_BYTE] == 16 else 1
    colour_type = data[_COLOUR_TYPE_BYTE]
    if colour_type in {_RGB, _PALETTE, _RGBA}:
        return sample_bytes * (4 if has_transparency else 3)
    return 2 * sample_bytes + 1 + 3  # grey with alpha, in 8 bits, and as RGB


def decode(data: bytes) -> Pixels:
    import imagecodecs

    values = np.atleast_3d(imagecodecs.png_decode(data))
    height, width, channels = values.shape
    if channels < 3:  # grey, perhaps with alpha
        return to_8_bits(values[..., :1]).repeat(3, axis=2)
    if channels == 3 and values.dtype == np.uint8:
        return values
    # The result overwrites the start of the samples, so a large photo is held only once.
    start = values.reshape(-1).view(np.uint8)[: height * width * 3]
    return to_8_bits(values[..., :3], start.reshape(height, width, 3))
