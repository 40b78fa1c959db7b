#!/usr/bin/env python3
"""Writes test/fixtures/data: image files of many kinds, what Pillow makes of them, and NumPy's archives."""

import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, PngImagePlugin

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


def write_webp(rgba):
    rgba.convert("RGB").save(FOLDER / "lossy.webp")
    rgba.save(FOLDER / "lossy_alpha.webp")
    rgba.save(FOLDER / "lossless.webp", lossless=True)
    # The encoder stores only the part of the first frame that is not transparent.
    first = Image.new("RGBA", rgba.size)
    first.paste(rgba.convert("RGB").crop((0, 0, 6, 4)), (4, 2))
    first.save(FOLDER / "animated.webp", save_all=True, append_images=[rgba], lossless=True)


def write_metadata(rgb):
    """Each other place where a file may say which way up it is."""

    def exif(orientation):
        tags = Image.Exif()
        tags[0x112] = orientation
        return tags.tobytes()

    def save_png(name, keyword, text, packed, **more):
        texts = PngImagePlugin.PngInfo()
        texts.add_text(keyword, text, packed)
        rgb.save(FOLDER / f"{name}.png", pnginfo=texts, **more)

    attribute, element = '<rdf:Description tiff:Orientation="8"/>', "<tiff:Orientation>5</tiff:Orientation>"
    digits = exif(6).hex()
    profile = f"\nexif\n{len(digits) // 2:8}\n{digits[:40]}\n{digits[40:]}\n"
    for packed in [False, True]:
        save_png(f"raw_profile_{packed:d}", "Raw profile type exif", profile, packed)
        save_png(f"xmp_{packed:d}", "XML:com.adobe.xmp", PngImagePlugin.iTXt(element, "en", "XMP"), packed)
    save_png("exif_over_xmp", "XML:com.adobe.xmp", attribute, False, exif=exif(1))
    save_png("exif_text", "exif", exif(4), False)
    rgb.save(FOLDER / "xmp.jpg", xmp=attribute.encode())
    rgb.save(FOLDER / "xmp.webp", xmp=attribute.encode(), lossless=True)
    rgb.save(FOLDER / "turned_6.webp", exif=exif(6), lossless=True)


def write_drawings():
    """A stroke with a soft edge. As in drawing programs, the transparent ground has the colour of the ink."""
    alpha = np.array([[0, 64, 255]], np.uint8)
    for name, ink in [("black", 0), ("white", 255)]:
        Image.fromarray(np.dstack([np.full_like(alpha, ink), alpha])).save(FOLDER / f"{name}_drawing.png")
    Image.fromarray(np.array([[0, 7, 0]], np.uint8)).save(FOLDER / "colour_key.png", transparency=0)


def write_mixed_archives():
    others = {
        "names": np.array(["cat", "dog"]),
        "bytes": np.array([b"cat"]),
        "objects": np.array([{}, None]),
        "records": np.zeros(2, [("a", "f4"), ("b", "i2")]),
        "complex": np.ones(2, np.complex64),
        "dates": np.array(["2020-01-01"], "datetime64[D]"),
    }
    np.savez(FOLDER / "mixed.npz", **others, x=np.arange(3.0))
    with zipfile.ZipFile(FOLDER / "mixed.npz", "a") as archive:
        archive.writestr(zipfile.ZipInfo("notes.json"), "{}")
    np.savez(FOLDER / "strings.npz", names=others["names"])


FOLDER.mkdir(exist_ok=True)
picture = Image.fromarray(np.random.default_rng(1).integers(0, 256, (HEIGHT, WIDTH, 4), np.uint8))
write_images(picture)
write_webp(picture)
write_metadata(picture.convert("RGB"))
write_drawings()
files = sorted(path for path in FOLDER.iterdir() if path.suffix != ".npz" and path.name != "deep_grey.png")
decoded = {path.name: planes(ImageOps.exif_transpose(Image.open(path)).convert("RGBA")) for path in files}
# Pillow clips 16 bits of grey instead of scaling them.
Image.fromarray(np.asarray(picture.convert("L")).astype(np.uint16) * 257).save(FOLDER / "deep_grey.png")
decoded["deep_grey.png"] = decoded["L.png"]
np.savez_compressed(FOLDER / "decoded.npz", **decoded)

white = Image.new("RGBA", picture.size, "white")
names = ["RGBA.png", "LA.png", "palette_alpha.png", "lossless.webp", "animated.webp"]
blended = {name: Image.alpha_composite(white, Image.open(FOLDER / name).convert("RGBA")) for name in names}
np.savez_compressed(FOLDER / "blended.npz", **{name: planes(image)[:3] for name, image in blended.items()})

sizes = {"smaller": (5, 4), "larger": (20, 21), "mixed": (3, 30)}
resized = {name: planes(picture.convert("RGB").resize(size, Image.Resampling.BILINEAR)) for name, size in sizes.items()}
np.savez_compressed(FOLDER / "resized.npz", **resized)
np.savez(FOLDER / "plain.npz", x=np.arange(6, dtype=np.float32).reshape(2, 3).T, **{"y.z": np.array(7)})
write_mixed_archives()
