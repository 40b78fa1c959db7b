"""The Python side of python_test.cc: exchange.py FOLDER STEP."""

import os
import sys
import zlib

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

TYPES = "bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 float32 float64".split()


def nothing():
    """Shows that the packages are there."""


def expect_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (actual, expected)
    assert np.array_equal(actual, expected, equal_nan=True), (actual, expected)


def counting(shape, first=1):
    """Counts along axis 0 first, as a tensor's storage does."""
    return np.arange(first, first + np.prod(shape), dtype=np.float32).reshape(shape, order="F").copy()


def check_and_rewrite_model():
    expected = {
        r"inner.a\.b\\c": counting((2, 3, 4)),
        r"\__stats__": np.array(0.1, np.float32),
        r"caf\xe9": np.array([1e-40, -2], np.float32),
    }
    for path in ["inner.w", "tied"]:
        expected[path] = counting((2, 3))
        expected[rf"__stats__.{path}.Adam\.m1"] = counting((2, 3), 11)
        expected[f"__batched_stats__.{path}.history"] = np.moveaxis(counting((2, 2, 3), 21), 2, 0)
    arrays = load_file("model")
    assert arrays.keys() == expected.keys(), arrays.keys()
    crc = zlib.crc32(b"model\n")
    for key, array in sorted(expected.items()):
        expect_same(arrays[key], array)
        crc = zlib.crc32(f"{key}\nF32\n{list(array.shape)}\n".encode() + array.tobytes(), crc)
    with safe_open("model", "numpy") as file:
        metadata = file.metadata()
    assert metadata == {"primitiv.version": "1", "primitiv.contents": "model", "primitiv.crc32": f"{crc:08x}"}

    save_file(arrays, "with metadata", metadata)
    save_file(arrays, "without metadata")
    for name in ["float16", "float32", "float64"]:
        save_file({"weight": arrays["tied"].astype(name)}, name, {"format": "pt"})


def sample_arrays():
    numbers = np.random.default_rng(1)
    arrays = {}
    for name in TYPES:
        bits = numbers.integers(0, 2 if name == "bool" else 256, 70 * 3 * 2 * 33 * np.dtype(name).itemsize, np.uint8)
        arrays[name] = bits.view(name).reshape(70, 3, 1, 2, 33)
    arrays["every half"] = np.arange(65536, dtype=np.uint16).view(np.float16)
    arrays["scalar"] = np.array(2.5)
    arrays["empty"] = np.zeros((3, 0), np.float32)
    return arrays


def write_arrays():
    save_file(sample_arrays(), "all")
    for name, array in sample_arrays().items():
        for version, (axes, end) in enumerate(["C<", "F<", "C>", "F>"]):
            with open(f"{name} {axes}{end}.npy", "wb") as file:
                stored = array.astype(array.dtype.newbyteorder(end), order=axes)
                np.lib.format.write_array(file, stored, version=(version % 3 + 1, 0))


def check_arrays():
    back = load_file("all back")
    for name, array in sample_arrays().items():
        for returned in [back[name], np.load(f"{name} back.npy")]:
            expect_same(returned, array)
            assert returned.tobytes() == array.tobytes()
        if array.size:
            floats = array.astype(np.float32)
            expect_same(np.load(f"{name} tensor.npy"), floats)
            expect_same(np.load(f"{name} storage.npy").ravel(), floats.ravel(order="F"))


if __name__ == "__main__":
    np.seterr(all="ignore")
    os.chdir(sys.argv[1])
    globals()[sys.argv[2]]()
