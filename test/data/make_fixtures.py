#!/usr/bin/env python3
"""Writes test/fixtures/data: image files of many kinds, what Pillow makes of them, and NumPy's archives."""

import struct
import zlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

FOLDER = Path(__file__).resolve().parents[1] / "fixtures/data"
WIDTH, HEIGHT = 13, 9


def planes(image):
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def write_png(path, samples, interlaced):
    """RGB of 16 bits, with a gamma that readers must not apply. Pillow cannot write it."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    adam7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]
    passes = [samples[y::down, x::across] for x, y, across, down in (adam7 if interlaced else [(0, 0, 1, 1)])]
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for rows in passes for row in rows)
    header = struct.pack(">2I5B", WIDTH, HEIGHT, 16, 2, 0, 0, interlaced)
    chunks = [(b"IHDR", header), (b"gAMA", struct.pack(">I", 100000)), (b"IDAT", zlib.compress(rows)), (b"IEND", b"")]
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*each) for each in chunks))


def write_images(rgba):
    rgb = rgba.convert("RGB")
    for mode in ["1", "L", "LA", "P", "RGB", "RGBA"]:
        (rgb if mode == "P" else rgba).convert(mode).save(FOLDER / f"{mode}.png")
    rgba.quantize(16).save(FOLDER / "palette_alpha.png")
    for mode in ["L", "RGB", "CMYK"]:
        rgb.convert(mode).save(FOLDER / f"{mode}.jpg")
    Image.frombytes("CMYK", rgba.size, rgba.tobytes()).save(FOLDER / "black_ink.jpg")
    rgb.save(FOLDER / "progressive.JPG", progressive=True)
    for orientation in range(2, 9):
        exif = Image.Exif()
        exif[0x112] = orientation
        exif.endian = "<>"[orientation % 2]
        rgb.save(FOLDER / f"turned_{orientation}.{'png' if orientation in (3, 7) else 'jpg'}", exif=exif)
    for interlaced in [False, True]:
        write_png(FOLDER / f"deep_{interlaced:d}.png", np.asarray(rgb).astype(np.uint16) * 257, interlaced)


FOLDER.mkdir(exist_ok=True)
picture = Image.fromarray(np.random.default_rng(1).integers(0, 256, (HEIGHT, WIDTH, 4), np.uint8))
write_images(picture)
files = sorted(path for path in FOLDER.iterdir() if path.suffix != ".npz")
decoded = {path.name: planes(ImageOps.exif_transpose(Image.open(path)).convert("RGBA")) for path in files}
# Pillow clips 16 bits of grey instead of scaling them.
Image.fromarray(np.asarray(picture.convert("L")).astype(np.uint16) * 257).save(FOLDER / "deep_grey.png")
decoded["deep_grey.png"] = decoded["L.png"]
np.savez_compressed(FOLDER / "decoded.npz", **decoded)

sizes = {"smaller": (5, 4), "larger": (20, 21), "mixed": (3, 30)}
resized = {name: planes(picture.convert("RGB").resize(size, Image.Resampling.BILINEAR)) for name, size in sizes.items()}
np.savez_compressed(FOLDER / "resized.npz", **resized)
np.savez(FOLDER / "plain.npz", x=np.arange(6, dtype=np.float32).reshape(2, 3).T, **{"y.z": np.array(7)})
