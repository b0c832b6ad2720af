"""One picture as many kinds of file, and files that must be refused."""

import io
import re
import struct
import zlib
from functools import partial

import imagecodecs
import numpy as np
import tifffile
from PIL import Image

from support import encoded, pixels

END = b"\xff\xd9"


def small():
    return pixels()[400:600, 600:900]


def before_the_tables(data, extra):
    return data.replace(b"\xff\xdb", extra + b"\xff\xdb", 1)


def huge_png(side=13_000):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    data = encoded(small(), "PNG")
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def between_scans():
    data = encoded(small(), progressive=True)
    return data[: data.rindex(b"\xff\xda")] + END


def noise(length, seed=0):
    """Random bytes that hold no marker."""
    return np.random.default_rng(seed).integers(0, 255, length, np.uint8).tobytes()


def tiff(*pages, **options):
    file = io.BytesIO()
    with tifffile.TiffWriter(file, bigtiff=options.pop("bigtiff", False)) as writer:
        for page in pages:
            writer.write(page, **{"photometric": "rgb" if page.ndim == 3 else None} | options)
    return file.getvalue()


def below_a_thumbnail():
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        make = (271, "s", 0, "A scanner", True)
        writer.write(small()[::4, ::4], subifds=1, subfiletype=1, extratags=[make])
        writer.write(small())
    return file.getvalue()


def deep(bits):
    """The small picture, as a sensor of so many bits gives it."""
    return np.rint(small() * ((2**bits - 1) / 255)).astype(np.uint16)


def with_spots(values, spot):
    values = values.copy()
    values[::50, ::50] = spot
    return values


def with_odd_scan_header():
    data = encoded(small(), quality=95)
    return data.replace(b"\x03\x11\x00\x3f\x00", b"\x03\x11\x00\x00\x00", 1)


def overwritten(filler, **options):
    data = encoded(small(), quality=95, **options)
    return data[:4000] + filler + data[4000 + len(filler) :]


def overwritten_to_the_end(filler):
    return encoded(small(), quality=95)[:4000] + filler * 200_000 + END


SAME_PICTURE = {
    "progressive": lambda: encoded(small(), quality=95, progressive=True),
    "restart markers": lambda: encoded(small(), quality=95, restart_marker_blocks=4),
    "cmyk": lambda: encoded(Image.fromarray(small()).convert("CMYK"), quality=95),
    "rgb jpeg": lambda: encoded(small(), quality=95, keep_rgb=True),
    "two pictures": lambda: encoded(
        small(), "MPO", save_all=True, append_images=[Image.new("RGB", (9, 9))]
    ),
    "zeros before the end": lambda: encoded(small())[:-2] + bytes(500) + END,
    "junk before the end": lambda: encoded(small())[:-2] + b"junk" * 50 + END,
    "noise before the end": lambda: encoded(small())[:-2] + noise(300) + END,
    "zeros before each restart": lambda: re.sub(
        rb"(?=\xff[\xd0-\xd7])", bytes(12), encoded(small(), restart_marker_rows=1)
    ),
    "progressive, padded": lambda: encoded(small(), progressive=True)[:-2] + b"junk" * 50 + END,
    "a phone's scan header": with_odd_scan_header,
    "junk in the header": lambda: before_the_tables(encoded(small()), b"\x00\x01\x02"),
    "trailer": lambda: encoded(small()) + b"a phone's video" * 99,
    "no end marker": lambda: encoded(small())[:-2],
    "bad exif": lambda: encoded(small(), exif=b"Exif\0\0II*\0\xff\xff\xff\x7fnonsense"),
    "alpha": lambda: encoded(Image.fromarray(small()).convert("RGBA"), "PNG"),
    "palette": lambda: encoded(Image.fromarray(small()).quantize(), "PNG"),
    "palette with a clear colour": lambda: encoded(
        Image.fromarray(small()).quantize(), "PNG", transparency=0
    ),
    "png with no end": lambda: encoded(small(), "PNG")[:-12],
    "tiff": lambda: encoded(small(), "TIFF", compression="tiff_lzw"),
    "tiff of jpeg": lambda: tiff(small(), compression="jpeg", compressionargs={"level": 95}),
    "tiff, cmyk": lambda: encoded(Image.fromarray(small()).convert("CMYK"), "TIFF"),
    "tiff, palette": lambda: encoded(Image.fromarray(small()).quantize(), "TIFF"),
    "tiff, ycbcr": lambda: encoded(Image.fromarray(small()).convert("YCbCr"), "TIFF"),
    "bigtiff in planes": lambda: tiff(
        np.moveaxis(deep(16), 2, 0), planarconfig="separate", bigtiff=True
    ),
    "10 bits in 16": lambda: tiff(deep(10), compression="lzw", predictor=True),
    "12 bits in 16, with burnt-out pixels": lambda: tiff(with_spots(deep(12), 65535)),
    "12 bits in a png": lambda: imagecodecs.png_encode(deep(12)),
    "14 bits, signed": lambda: tiff(deep(14).astype(np.int16)),
    "16 bits and alpha": lambda: imagecodecs.png_encode(np.dstack([deep(16), deep(16)[..., 0]])),
    "floats to 1, with glints": lambda: tiff(with_spots(small() / np.float32(255), 30)),
    "half floats, with holes": lambda: tiff(with_spots(small() / np.float16(255), np.nan)),
    "floats to 255": lambda: tiff(small().astype(np.float64)),
    "floats to 4095": lambda: tiff(deep(12).astype(np.float32)),
    "after a thumbnail": lambda: tiff(small()[::4, ::4], small()),
    "after a blank page": lambda: tiff(0 * small(), small()),
    "below a thumbnail": below_a_thumbnail,
    "webp": lambda: encoded(small(), "WEBP", quality=95),
    "bmp": lambda: encoded(small(), "BMP"),
}


REFUSED = {
    "nothing": (lambda: b"", "empty"),
    "half": (lambda: encoded(small())[:3000], "truncated"),
    "half, with an end marker": (lambda: encoded(small())[:3000] + END, "truncated"),
    "last rows missing": (lambda: encoded(small())[:-60] + END, "truncated"),
    "zeros for the second half": (
        lambda: encoded(small())[:3000] + bytes(200_000) + END,
        "truncated",
    ),
    "junk, then cut": (
        lambda: before_the_tables(encoded(small()), b"\x00\x01")[:3000] + END,
        "truncated",
    ),
    "cut between scans": (between_scans, "truncated"),
    "cut between restarts": (
        lambda: encoded(small(), restart_marker_rows=1)[:3000] + END,
        "truncated",
    ),
    "overwritten": (lambda: overwritten(noise(1000)), "corrupt"),
    **{
        f"overwritten to the end with {name}": (partial(overwritten_to_the_end, filler), "corrupt")
        for name, filler in {"spaces": b" ", "text": b"junk", "a pattern": b"\xde\xad\xbe"}.items()
    },
    "overwritten with zeros": (lambda: overwritten(bytes(1000)), "corrupt"),
    "overwritten with an end marker": (lambda: overwritten(END), "corrupt"),
    "overwritten between restarts": (
        lambda: overwritten(noise(1000), restart_marker_rows=1),
        "corrupt",
    ),
    "overwritten, progressive": (lambda: overwritten(noise(1000), progressive=True), "corrupt"),
    "half a tiff": (lambda: tiff(deep(12))[:90_000], "truncated"),
    "half a deep png": (lambda: imagecodecs.png_encode(deep(12))[:9000], "truncated"),
    "12-bit jpeg": (lambda: imagecodecs.jpeg8_encode(deep(12), level=90), "unsupported"),
    "two photos": (lambda: tiff(small(), small()[::-1]), "unsupported"),
    "cut in the header": (lambda: encoded(small())[:100], "corrupt"),
    "half a png": (lambda: encoded(small(), "PNG")[:9000], "truncated"),
    "web page": (lambda: b"<!doctype html><title>404</title>", "not_a_photo"),
    "video": (lambda: b"\0\0\0\x18ftypmp42" + bytes(99), "not_a_photo"),
    "too many pixels": (huge_png, "too_large"),
}
