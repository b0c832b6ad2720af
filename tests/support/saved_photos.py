"""One picture as many kinds of file, and files that must be refused."""

import struct
import zlib

from PIL import Image

from support import encoded, pixels

END = b"\xff\xd9"


def small():
    return pixels()[400:600, 600:900]


def before_the_tables(data, extra):
    return data.replace(b"\xff\xdb", extra + b"\xff\xdb", 1)


def huge_png():
    header = b"IHDR" + struct.pack(">IIBBBBB", 13_000, 13_000, 8, 2, 0, 0, 0)
    data = encoded(small(), "PNG")
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def between_scans():
    data = encoded(small(), progressive=True)
    return data[: data.rindex(b"\xff\xda")] + END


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
    "junk in the header": lambda: before_the_tables(encoded(small()), b"\x00\x01\x02"),
    "trailer": lambda: encoded(small()) + b"a phone's video" * 99,
    "no end marker": lambda: encoded(small())[:-2],
    "bad exif": lambda: encoded(small(), exif=b"Exif\0\0II*\0\xff\xff\xff\x7fnonsense"),
    "alpha": lambda: encoded(Image.fromarray(small()).convert("RGBA"), "PNG"),
    "palette": lambda: encoded(Image.fromarray(small()).quantize(), "PNG"),
    "tiff": lambda: encoded(small(), "TIFF", compression="tiff_lzw"),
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
    "cut in the header": (lambda: encoded(small())[:100], "corrupt"),
    "half a png": (lambda: encoded(small(), "PNG")[:9000], "truncated"),
    "web page": (lambda: b"<!doctype html><title>404</title>", "not_a_photo"),
    "video": (lambda: b"\0\0\0\x18ftypmp42" + bytes(99), "not_a_photo"),
    "too many pixels": (huge_png, "too_large"),
}
