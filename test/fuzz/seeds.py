"""Writes each fuzzer's first inputs into FOLDER/NAME, and the words of the formats into FOLDER/words."""

import base64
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
ByteLevel Metaspace Split Regex String Isolated Removed Contiguous MergedWithNext MergedWithPrevious NFC NFKD Nmt Strip
Digits Punctuation Whitespace WordLevel BPEDecoder RobertaProcessing lstrip rstrip single_word normalized ignore_merges
{{ }} {% %} {%- -%} {# #} elif else endif endfor endset endmacro break continue generation endgeneration not and or
tojson trim indent replace join map select reject rejectattr sort dictsort unique reverse default items first last min
int float safe title list length split strip splitlines startswith find range dict namespace strftime_now nan inf
9223372036854775807 4294967295 4294967296 1099511627776 18446744073709551615""".split()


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


def tokenizers():
    """Each is a tokenizer.json, a zero byte and a text."""

    def steps(key, *parts):
        return {"type": "Sequence", key: [{"type": kind, **settings} for kind, settings in parts]}

    # One rule, which turns the byte 1 into "b".
    rules = base64.b64encode(struct.pack("<5I", 16, 3 << 10, 0, 1 << 10 | 1 << 8 | 1, 1 << 31) + b"b\0").decode()
    space, vocab = {"replacement": "_"}, {"?": 0, "a": 1, "b": 2, "ab": 3, "#b": 4, "<0x01>": 5}
    text = {"Sequence": {"id": "A", "type_id": 0}}
    template = {
        "single": [{"SpecialToken": {"id": "s", "type_id": 0}}, text],
        "pair": [text],
        "special_tokens": {"s": {"ids": [0]}},
    }
    files = [
        {
            "model": {"vocab": vocab, "merges": ["a b"], "unk_token": "?", "byte_fallback": True},
            "pre_tokenizer": steps(
                "pretokenizers", ("Split", {"pattern": {"Regex": "a+|\\s"}, "behavior": "Isolated"}), ("ByteLevel", {})
            ),
            "post_processor": {"type": "TemplateProcessing", **template},
            "decoder": steps(
                "decoders", ("ByteFallback", {}), ("ByteLevel", {}), ("Strip", {"content": " ", "start": 1, "stop": 1})
            ),
        },
        {
            "model": {
                "vocab": vocab,
                "unk_token": "?",
                "continuing_subword_prefix": "#",
                "max_input_chars_per_word": 9,
            },
            "normalizer": steps("normalizers", ("BertNormalizer", {}), ("NFKC", {})),
            "pre_tokenizer": {"type": "BertPreTokenizer"},
            "post_processor": {"type": "BertProcessing", "cls": ["a", 1], "sep": ["b", 2]},
            "decoder": {"type": "WordPiece"},
        },
        {
            "model": {"vocab": [[token, -1.5] for token in vocab], "unk_id": 0, "byte_fallback": True},
            "normalizer": steps(
                "normalizers",
                ("Precompiled", {"precompiled_charsmap": rules}),
                ("Replace", {"pattern": {"String": "b"}, "content": "é"}),
            ),
            "pre_tokenizer": {"type": "Metaspace", **space},
            "decoder": {"type": "Metaspace", **space},
        },
    ]
    added = [
        {"content": "<s>", "special": True, "lstrip": True, "rstrip": True},
        {"content": " b", "single_word": True},
    ]
    return [f"{json.dumps(file | {'added_tokens': added})}\0ab <s> b\1 É\u0301中😀".encode() for file in files]


TEMPLATES = [
    "{% for m in messages if m.role != 'x' %}<s>{{ m.role + '\\n' + m.content | trim }}{{ loop.index % 2 }}{%endfor%}",
    "{%- set n = namespace(a=[1.5, {'b': none}]) -%}{% set n.a = n.a[::-1] * 2 %}{{ n.a | tojson(indent=2) ~ 7//-2 }}",
    "{% macro f(a, b=1) %}{{ f(a - b) if 0 < a <= 9 }}{% endmacro %}{% set x %}{{ f(3) }}é{% endset %}{{ x.split() }}",
    "{% if tools is none %}{{ messages | selectattr('role', 'eq', 'user') | map(attribute='role') | join }}{% endif %}",
]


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
        "records": [
            b'{"messages":[{"role":"user","content":[{"type":"text","text":"a"}]},{"role":"assistant","content":null,'
            b'"tool_calls":[{"b":1}],"weight":1}],"tools":[{}],"chat_template_kwargs":{"x":true}}\r\n',
            b'{"prompt":"a","completion":"b"}\n{"prompt":[],"completion":[{"role":"assistant","content":"c"}]}',
            b'{"text":"a\\u00e9","label":1}\n\n{"text":"b","label":"c"}\n{"text":"","label":true}',
            b'Sentence;class\n"a; b";10\nc;2\nd;2\n',
        ],
        "generation_config": [
            b'{"do_sample":true,"temperature":0.7,"top_k":5,"top_p":0.9,"repetition_penalty":1.1,"num_beams":1,'
            b'"eos_token_id":[1,2],"bad_words_ids":[[1],[2,3]],"min_length":3,"max_new_tokens":9}'
        ],
        "msgpack": [path.read_bytes() for path in sorted(FIXTURES.glob("primitiv-0.4/*.bin"))],
        "tokenizer": tokenizers(),
        "template": [template.encode() for template in TEMPLATES],
        "report": [b'step,name,value,wall_time\n1,loss,2.5,0\n2,loss,1e-9,0\n9,"a,""b",nan,1.5\n']
        + [without_checksum(file) for file in checkpoints],
        "kernel_cache": [b"\6source\6binary", b"\6source\6binary\x70\1\1x"],
        "tuning_cache": [b"\0\1\7clblast\0\2\6serial\4\0\1\2\1\1\x80x"],
    }


folder = Path(sys.argv[1])
for name, inputs in seeds().items():
    (folder / name).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(inputs):
        (folder / name / f"seed-{number}").write_bytes(seed)
(folder / "words").write_text("".join(f"{json.dumps(word)}\n" for word in WORDS))
