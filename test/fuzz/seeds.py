"""Writes each fuzzer's first inputs into FOLDER/NAME, and the words of the formats into FOLDER/words."""

import gzip
import json
import struct
import sys
from pathlib import Path

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
WORDS = r"""descr fortran_order shape True False <f2 >f8 |b1 >i4 <u8 dtype data_offsets BOOL U8 I16 U64 F16 BF16 F64
__metadata__ primitiv.version primitiv.contents primitiv.crc32 parameter model optimizer run __stats__.
__batched_stats__. __uint_configs__. __float_configs__. __run__. \\xe9 \\. \u0000 null
weight_map sep= N/A e-9 .000 ,000 Exif eXIf tRNS .npy zTXt iTXt VP8X ANMF ALPH Total Average
4294967295 4294967296 1099511627776 18446744073709551615""".split()


def idx(code, size, shape):
    count = size
    for axis in shape:
        count *= axis
    return struct.pack(f">2xBB{len(shape)}I", code, len(shape), *shape) + bytes(range(count))


def npy(version, descr, fortran_order, shape, size):
    header = repr({"descr": descr, "fortran_order": fortran_order, "shape": shape}).encode()
    length = struct.pack("<H" if version == 1 else "<I", len(header))
    return b"\x93NUMPY" + bytes([version, 0]) + length + header + bytes(range(size))


def safetensors(header, data):
    text = json.dumps(header, separators=(",", ":")).encode()
    return struct.pack("<Q", len(text)) + text + data


def without_checksum(file):
    """So that a mutation gets past it."""
    end = 8 + int.from_bytes(file[:8], "little")
    header = json.loads(file[8:end])
    header["__metadata__"] = {"primitiv.contents": header["__metadata__"]["primitiv.contents"]}
    return safetensors(header, file[end:])


def seeds():
    arrays = [
        idx(8, 1, [2, 3, 4]),
        idx(9, 1, []),
        idx(11, 2, [3]),
        idx(12, 4, [0, 2]),
        idx(13, 4, [2]),
        idx(14, 8, [1]),
    ]
    checkpoints = [path.read_bytes() for path in sorted(FIXTURES.glob("version-*/*.safetensors"))]
    index = b'{"metadata":{"total_size":[4]},"weight_map":{"a.b":"shard"}}\0'
    tables = [
        'x,y\n1.5,"2,000"\n',
        '\ufeffTitle;;\r\n\r\nx;y;t\r\n1.250,5;-2e3;"a\n""b"""\r\n',
        "sep=|\nx|y\n1 000|\u22121",
        't\tx\n"open\t1\nclose"\t2\n5" disk\t3\n',
        "a,x,\nb,1,2\n,,\nc,3,4\nTotal,4,6\n",
    ]
    return {
        "csv": [b"\0" + table.encode() for table in tables] + [b"\xc0" + tables[0].encode("utf-16")],
        "image": [path.read_bytes() for path in sorted(FIXTURES.glob("data/*")) if path.suffix != ".npz"]
        + [b"MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6"],
        "npz": [(FIXTURES / f"data/{name}.npz").read_bytes() for name in ["plain", "resized", "mixed"]],
        "shards": [index + file for file in checkpoints + [without_checksum(checkpoints[0])]],
        "idx": arrays + [gzip.compress(array, level, mtime=0) for array in arrays for level in (0, 9)],
        "npy": [npy(1, "<f4", False, (2, 3), 24), npy(2, ">i2", True, (2, 3, 4), 48), npy(3, "|b1", False, (), 1)],
        "safetensors": checkpoints
        + [without_checksum(file) for file in checkpoints]
        + [safetensors({"a.b": {"dtype": "F16", "shape": [2], "data_offsets": [0, 4]}}, b"\0<\0\x7c")],
        "msgpack": [path.read_bytes() for path in sorted(FIXTURES.glob("primitiv-0.4/*.bin"))],
        "kernel_cache": [b"\6source\6binary", b"\6source\6binary\x70\1\1x"],
        "tuning_cache": [b"\0\1\7clblast\0\2\6serial\4\0\1\2\1\1\x80x"],
    }


folder = Path(sys.argv[1])
for name, inputs in seeds().items():
    (folder / name).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(inputs):
        (folder / name / f"seed-{number}").write_bytes(seed)
(folder / "words").write_text("".join(f"{json.dumps(word)}\n" for word in WORDS))
