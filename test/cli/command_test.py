"""Runs the primitiv command, and a training program under the debugging switches, as a user does."""

import gzip
import json
import math
import os
import pty
import shutil
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures/primitiv-0.4"
HAS_OPENCL = "opencl" in os.environ["DEVICES"].split(",")


def launch(*arguments, program=os.environ["COMMAND"], **variables):
    environment = os.environ | {"PRIMITIV_DEVICE": ""} | {name: str(value) for name, value in variables.items()}
    return subprocess.run([program, *arguments], env=environment, capture_output=True, text=True, check=False)


def framed(header):
    return struct.pack("<Q", len(header)) + header


def safetensors(arrays):
    header, data = {}, b""
    for name, (dtype, shape, contents) in arrays.items():
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [len(data), len(data) + len(contents)]}
        data += contents
    return framed(json.dumps(header).encode()) + data


class Case(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def write(self, name, contents):
        (self.folder / name).write_bytes(contents)
        return self.folder / name

    def output(self, *arguments, **variables):
        result = launch(*arguments, **variables)
        self.assertEqual((result.returncode, result.stderr), (0, ""), result.stdout)
        return result.stdout

    def listing(self, *arguments, **variables):
        return json.loads(self.output(*arguments, "--json", **variables))

    def refusal(self, message, *arguments, status=1, **variables):
        result = launch(*arguments, **variables)
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        self.assertIn(message, result.stderr)
        return result.stdout


class Usage(Case):
    def test_help_and_version(self):
        self.assertEqual(self.output("--version"), f"primitiv {os.environ['VERSION']}\n")
        for command in ["devices", "check", "tune", "inspect", "convert"]:
            self.assertIn(f"  {command} ", self.output("--help"))
            self.assertIn(f"primitiv {command} [OPTIONS]", self.output(command, "--help"))

    def test_a_wrong_call_exits_with_2(self):
        self.refusal("primitiv [OPTIONS] [SUBCOMMAND]", status=2)
        self.refusal("fly", "fly", status=2)
        self.refusal("FILE is required", "inspect", status=2)
        self.refusal("softmax", "check", "sofmax", status=2)

    def test_output_that_cannot_be_written_is_a_failure(self):
        with open("/dev/full", "w") as full:
            command = [os.environ["COMMAND"], "inspect", FIXTURES / "param_scalar.bin"]
            self.assertEqual(subprocess.run(command, stdout=full, stderr=subprocess.DEVNULL, check=False).returncode, 1)


class Devices(Case):
    def taken(self, **variables):
        return [device["spec"] for device in self.listing("devices", **variables)["devices"] if device["auto"]]

    def test_without_a_driver_auto_takes_eigen(self):
        self.assertEqual(self.taken(OCL_ICD_VENDORS=self.folder, CUDA_VISIBLE_DEVICES=""), ["eigen"])
        text = self.output("devices", OCL_ICD_VENDORS=self.folder, CUDA_VISIBLE_DEVICES="")
        self.assertRegex(text, r"cuda +unusable: .*(install NVIDIA's driver|PRIMITIV_USE_CUDA=OFF)")
        self.assertRegex(text, r"\* eigen +Eigen: CPU")
        self.assertRegex(text, r"opencl +unusable: .*(pocl-opencl-icd|PRIMITIV_USE_OPENCL=OFF)")

    def test_every_device_of_the_build_is_listed(self):
        specs = {device["spec"].split(":")[0] for device in self.listing("devices")["devices"]}
        self.assertLessEqual({spec.split(":")[0] for spec in os.environ["DEVICES"].split(",")}, specs)

    def test_the_mark_follows_the_environment(self):
        self.assertEqual(self.taken(PRIMITIV_DEVICE="naive"), ["naive"])
        self.assertIn("eigen", self.refusal("PRIMITIV_DEVICE must be", "devices", PRIMITIV_DEVICE="tpu"))


class Check(Case):
    def test_eigen_agrees_with_the_reference(self):
        report = self.listing("check", "--device", "eigen")
        self.assertEqual(report["version"], os.environ["VERSION"])
        self.assertGreater(len(report["cases"]), 15)
        self.assertTrue(all(case["error"] <= case["allowed"] for case in report["cases"]))
        self.assertTrue(any(case["error"] > 0 for case in report["cases"]))
        self.assertIn(
            "All 1 cases agree", self.output("check", "--device", "eigen", "special-values", PRIMITIV_CHECK=1)
        )

    def test_a_missing_device_or_precision_is_an_error(self):
        self.refusal("got 'tpu'", "check", "--device", "tpu")
        self.refusal("no tf32 arithmetic", "check", "--device", "eigen", "tf32")


@unittest.skipUnless(os.environ.get("CUDA_MOCK"), "built without CUDA")
class MockCuda(Case):
    def setUp(self):
        super().setUp()
        self.mock = {"LD_LIBRARY_PATH": os.environ["CUDA_MOCK"], "OCL_ICD_VENDORS": self.folder}

    def test_each_device_is_listed_and_auto_takes_the_first(self):
        listed = {device["spec"]: device for device in self.listing("devices", **self.mock)["devices"]}
        self.assertEqual([listed[spec]["auto"] for spec in ["cuda:0", "cuda:1"]], [True, False])
        self.assertIn("NVRTC", listed["cuda:1"]["driver"])

    def without_compiler(self):
        """The variables of a user who has the mock driver, and no Python environment."""
        (self.folder / "libcuda.so.1").symlink_to(Path(os.environ["CUDA_MOCK"]) / "libcuda.so.1")
        unset = "VIRTUAL_ENV CONDA_PREFIX CUDA_HOME CUDA_PATH PYTHONUSERBASE PYTHONPATH PATH HOME PRIMITIV_NVRTC"
        variables = self.mock | dict.fromkeys(unset.split(), "") | {"LD_LIBRARY_PATH": self.folder}
        if "NVRTC 11" in launch("devices", **variables).stdout:
            self.skipTest("this system has an NVRTC 11")
        return variables

    def test_a_missing_compiler_is_an_error_that_says_what_to_install(self):
        self.refusal("install NVIDIA's package cuda-nvrtc", "check", "--device", "cuda", **self.without_compiler())

    def test_auto_says_which_gpu_it_passes_over_and_what_to_install(self):
        result = launch(program=os.environ["XOR"], **self.without_compiler())
        self.assertEqual(result.returncode, 0)
        self.assertRegex(result.stderr, r"passes over a GPU and takes the CPU.*Mock 0 needs.*pip install nvidia-cuda")

    def test_auto_reports_a_driver_that_cannot_start_unless_it_has_no_gpu(self):
        no_device, driver_mismatch = 100, 803
        self.output(program=os.environ["XOR"], MOCK_CUDA_START_STATUS=no_device, **self.mock)
        result = launch(program=os.environ["XOR"], MOCK_CUDA_START_STATUS=driver_mismatch, **self.mock)
        self.assertRegex(result.stderr, r"passes over a GPU.*failed to start with status 803")

    def test_the_compiler_is_found_where_pip_and_conda_put_it(self):
        bare, wheel = self.without_compiler(), "nvidia/cuda_nvrtc/lib"
        places = [
            ("VIRTUAL_ENV", "", f"lib/python3.11/site-packages/{wheel}"),
            ("VIRTUAL_ENV", "", "lib64/python3.13t/site-packages/nvidia/cu13/lib"),
            ("CONDA_PREFIX", "", "lib"),
            ("CONDA_PREFIX", "", f"lib/python3.9/site-packages/{wheel}"),
            ("HOME", "", f".local/lib/python3.12/site-packages/{wheel}"),
            ("PYTHONPATH", "", wheel),
            ("PATH", "bin/", f"lib/python3/dist-packages/{wheel}"),
            ("CUDA_HOME", "", "lib64"),
        ]
        for i, (variable, named, libraries) in enumerate(places):
            with self.subTest(variable=variable, libraries=libraries):
                prefix = self.folder / f"my [place] {i}"
                for folder in ["bin", libraries]:
                    (prefix / folder).mkdir(parents=True)
                (prefix / "bin/python3").touch()
                shutil.copy(Path(os.environ["CUDA_MOCK"]) / "libnvrtc.so.11.2", prefix / libraries)
                listed = self.listing("devices", **bare | {variable: f"{prefix}/{named}"})["devices"]
                self.assertEqual([device["spec"] for device in listed if device["auto"]], ["cuda:0"])

    def test_check_and_the_profiler(self):
        trace = self.folder / "trace.json"
        result = launch("check", "--device", "cuda:1", "special-values", PRIMITIV_PROFILE=trace, **self.mock)
        self.assertIn("All 1 cases agree", result.stdout)
        self.assertRegex(result.stderr, r"map \d+")

    def test_tune_stores_its_results(self):
        self.output("tune", "--device", "cuda", "8x8x8", XDG_CACHE_HOME=self.folder, **self.mock)
        self.assertEqual(len(list((self.folder / "primitiv/tuning").iterdir())), 3)

    def test_long_compiling_is_announced_once_and_only_on_a_terminal(self):
        command = [os.environ["COMMAND"], "check", "--device", "cuda", "special-values", "softmax"]
        for i, (reader, writer) in enumerate([pty.openpty(), os.pipe()]):
            slow = self.mock | {"XDG_CACHE_HOME": self.folder / str(i), "MOCK_NVRTC_BUSY_SECONDS": 3}
            environment = os.environ | {name: str(value) for name, value in slow.items()}
            subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, stderr=writer, check=True)
            os.write(writer, b"end")
            said = b""
            while not said.endswith(b"end"):
                said += os.read(reader, 4096)
            self.assertEqual(said.count(b"compiling kernels"), int(os.isatty(writer)))
            os.close(reader)
            os.close(writer)


class OpenCL(Case):
    def setUp(self):
        super().setUp()
        if not HAS_OPENCL:
            self.skipTest("built without OpenCL")
        listed = self.listing("devices")["devices"]
        self.devices = [device for device in listed if device["spec"].startswith("opencl:") and not device["error"]]
        if not self.devices and os.environ.get("CI") != "true":
            self.skipTest("no OpenCL device")

    def test_devices_have_a_driver_and_limits(self):
        self.assertIn("OpenCL", self.devices[0]["driver"])
        self.assertGreaterEqual(self.devices[0]["limits"]["memory_bytes"], 1 << 20)

    def test_check_catches_a_driver_that_loses_nan(self):
        self.assertIn("All 1 cases agree", self.output("check", "--device", "opencl", "special-values"))
        pocl = [device["spec"] for device in self.devices if "pocl" in device["driver"].lower()]
        if not pocl:
            self.skipTest("only PoCL can be made to miscompile")
        faulty = {"POCL_EXTRA_BUILD_FLAGS": "-cl-finite-math-only", "XDG_CACHE_HOME": self.folder}
        text = self.refusal("1 of 1 cases failed", "check", "--device", pocl[0], "special-values", **faulty)
        self.assertRegex(text, r"special-values .* FAILED: element \d+ of array \d+ is .*, and should be")

    def test_tune_stores_its_results(self):
        # The driver's cache and the compiled kernels are shared with other tests; the results must be new.
        shared = Path(os.environ["XDG_CACHE_HOME"])
        for name in ["pocl", "primitiv/kernels"]:
            (shared / name).mkdir(parents=True, exist_ok=True)
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).symlink_to(shared / name)
        text = self.output("tune", "--device", "opencl", "8x8x8", XDG_CACHE_HOME=self.folder)
        self.assertRegex(text, r"\[3/3\] 8x8x8 TN: [\d.]+ GFLOP/s before, [\d.]+ GFLOP/s after")
        self.assertEqual(len(list((self.folder / "primitiv/tuning").iterdir())), 3)

    def test_tune_refuses_a_cache_that_it_cannot_write(self):
        blocked = {"XDG_CACHE_HOME": self.write("file", b""), "POCL_CACHE_DIR": self.folder}
        self.refusal("cannot store results", "tune", "--device", "opencl", **blocked)

    def test_trace_shows_source_and_kernel_hits(self):
        arguments = ["check", "--device", "opencl", "special-values"]
        first, second = (launch(*arguments, PRIMITIV_LOG="trace", XDG_CACHE_HOME=self.folder).stderr for _ in range(2))
        self.assertEqual(("kernel miss" in first, "kernel miss" in second, "kernel hit" in second), (True, False, True))
        self.assertTrue("source of a kernel" in second and "void run_loop" in second)


class Tune(Case):
    def test_refuses_bad_sizes_and_other_devices(self):
        for size in ["8", "8x8", "8x0x8", "8x8x8x8", "8x8x", "8x8x99999999999", "axbxc"]:
            self.refusal(f"got '{size}'", "tune", size)
        self.refusal("got Eigen", "tune", "--device", "eigen")


class Files(Case):
    def summary(self, path):
        arrays = self.listing("inspect", path)["arrays"]
        return {x["name"]: (x["type"], x["shape"], x["min"], x["max"], x["nan"], x["inf"]) for x in arrays}

    def test_inspect_counts_what_is_not_finite(self):
        arrays = {
            "w": ("F32", [2, 2], struct.pack("<4f", -1.5, math.nan, math.inf, 4)),
            "big": ("F64", [], struct.pack("<d", 1e300)),
            "ids": ("I64", [1], struct.pack("<q", 2**24 + 1)),
            "half": ("F16", [1], struct.pack("<e", math.nan)),
            "none\n\x1b[2J": ("U8", [0], b""),
        }
        path = self.write("weights", safetensors(arrays))
        expected = {
            "w": ("F32", [2, 2], -1.5, 4, 1, 1),
            "big": ("F64", [], 1e300, 1e300, 0, 0),
            "ids": ("I64", [1], 2**24 + 1, 2**24 + 1, 0, 0),
            "half": ("F16", [1], None, None, 1, 0),
            "none\n\x1b[2J": ("U8", [0], None, None, 0, 0),
        }
        self.assertEqual(self.summary(path), expected)
        text = self.output("inspect", path)
        self.assertRegex(text, r"\nw +F32 +\[2, 2\] +-1.5 +4 +1 +1\nsafetensors: 5 array\(s\), 7 element\(s\)\n$")
        self.assertNotIn("\x1b", text)

    def test_inspect_reads_npy_and_idx_whatever_their_names(self):
        header = b"{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }\n"
        npy = b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + struct.pack("<2h", -7, 9)
        self.assertEqual(self.summary(self.write("a", npy)), {"a": ("I16", [2], -7, 9, 0, 0)})
        idx = b"\0\0\x08\1" + struct.pack(">I", 3) + bytes([3, 200, 5])
        for contents in [idx, gzip.compress(idx)]:
            self.assertEqual(self.summary(self.write("b", contents)), {"b": ("U8", [3], 3, 200, 0, 0)})

    def test_inspect_names_the_cause(self):
        self.refusal("No such file", "inspect", self.folder / "absent")
        self.refusal("directory", "inspect", self.folder)
        self.refusal("empty", "inspect", self.write("x", b""))
        self.refusal("HTML", "inspect", self.write("x", b"<html>Not found</html>"))
        self.refusal("cut off", "inspect", self.write("x", (FIXTURES / "model_adam.bin").read_bytes()[:-9]))

    def test_convert_keeps_every_array(self):
        target = self.folder / "new.safetensors"
        for source in sorted(FIXTURES.glob("*.bin")):
            self.assertEqual(self.output("convert", source, target), "")
            self.assertEqual(self.listing("inspect", target)["format"], "safetensors")
            self.assertEqual(self.summary(target), self.summary(source))
        # The last is the parameter {1, -2, 0.5, 0.1, 0.001, 300} with two statistics. Safetensors is row-major.
        self.assertEqual(len(self.summary(target)), 3)
        self.assertIn(struct.pack("<6f", 1, 0.5, 0.001, -2, 0.1, 300), target.read_bytes())

    def test_convert_loses_nothing_when_it_fails(self):
        old = (FIXTURES / "param_stats.bin").read_bytes()
        source, target = self.write("old", old), self.write("target", b"precious")
        self.refusal("its own input", "convert", source, source)
        self.refusal("cut off", "convert", self.write("cut", old[:-1]), target)
        self.refusal("looks like a safetensors file", "convert", self.write("new", safetensors({})), target)
        self.refusal("cannot write", "convert", source, self.folder / "absent/new")
        self.assertEqual((source.read_bytes(), target.read_bytes()), (old, b"precious"))


class Report(Case):
    def test_draws_the_log_of_a_program_and_spares_other_files(self):
        log, page = self.folder / "log", self.folder / "page.html"
        self.output("--log", log, program=os.environ["XOR"], PRIMITIV_DEVICE="eigen")
        rows = (log / "scalars.csv").read_text().splitlines()
        self.assertEqual([row.split(",")[:2] for row in rows[1:]], [[str(step), "loss"] for step in range(1, 201)])
        self.output("report", log, "--output", page)
        self.assertIn(f"last {float(rows[-1].split(',')[2]):.5g},", page.read_text())
        self.refusal("must end in .html", "report", log, "--output", log / "scalars.csv")
        self.refusal("No such file", "report", self.folder, "--output", page)


@unittest.skipIf("-fsanitize" in os.environ["CXXFLAGS"], "sanitizers reserve terabytes of addresses")
class LittleMemory(Case):
    """Under `ulimit -v`, a reader that believed a header would run out of memory before it saw what is wrong."""

    def inspect(self, contents, message):
        script = 'ulimit -v 100000 && exec "$COMMAND" inspect "$0"'
        result = launch("-c", script, self.write("file", contents), program="bash")
        self.assertEqual(result.returncode, 1, result.stderr)
        self.assertIn(message, result.stderr)

    def test_a_claim_of_a_huge_size_is_refused_at_once(self):
        idx = struct.pack(">4B2I", 0, 0, 8, 2, 1 << 20, 1 << 19)
        npy = b"{'descr':'<f4','fortran_order':False,'shape':(1000000000,)}"
        old = b"".join(b"\xce" + struct.pack(">I", number) for number in [0, 1, 0x400])
        self.inspect(idx, "cut off")
        self.inspect(gzip.compress(idx) + gzip.compress(bytes(1 << 20)) * 200, "cannot hold")
        self.inspect(b"\x93NUMPY\1\0" + struct.pack("<H", len(npy)) + npy, "cut off")
        self.inspect(b"\x93NUMPY\2\0\xff\xff\xff\xff", "at most 65535 bytes")
        self.inspect(struct.pack("<Q", 1 << 31) + b"{}", "at most 16777216 bytes")
        self.inspect(framed(b'{"x":{"dtype":"U8","shape":[4000000000],"data_offsets":[0,4000000000]}}'), "cut off")
        self.inspect(old + b"\xdf\xff\xff\xff\xff\xdb\xff\xff\xff\xff", "cut off")

    def test_a_deep_or_swollen_header_is_refused_at_once(self):
        self.inspect(framed(b'{"x":' + b"[" * 16_000_000), "at most 3 deep")
        self.inspect(framed(b'{"x":{"shape":[' + b"1," * 8_000_000 + b"1]}}"), "at most 32 axes")
        self.inspect(framed(b'{"x":[' + b"{}," * 1_500_000 + b"1]}"), "needs a dtype")

    def test_data_that_does_not_fit_is_an_error(self):
        self.inspect(gzip.compress(b"\0\0\x08\1\x0c\x80\0\0") + gzip.compress(bytes(1 << 20)) * 200, "out of memory")


class Switches(unittest.TestCase):
    def train(self, **variables):
        return launch(program=os.environ["XOR"], PRIMITIV_DEVICE="eigen", **variables)

    def test_trace_shows_plans_hits_and_misses(self):
        self.assertEqual(self.train().stderr, "")
        self.assertRegex(self.train(PRIMITIV_LOG="trace").stderr, r"(?s)plan miss.*plan:\n.*TANH.*plan hit")

    def test_checking_comes_from_the_environment(self):
        plain, checked = (self.train(PRIMITIV_CHECK=value, PRIMITIV_LOG="trace") for value in "01")
        self.assertIn("0 xor 1 = 1.00", checked.stdout)
        self.assertGreater(checked.stderr.count("plan hit"), 5 * plain.stderr.count("plan hit"))
        self.assertIn("PRIMITIV_CHECK must be 0 or 1, got 'yes'", self.train(PRIMITIV_CHECK="yes").stderr)


if __name__ == "__main__":
    unittest.main()
