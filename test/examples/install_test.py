"""Installs the build into a scratch prefix and compiles against it with a bare compiler command."""

import os
import re
import shlex
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COMPILER = [os.environ["CXX"], *shlex.split(os.environ["CXXFLAGS"]), "-std=c++20"]

# Each header path of primitiv 0.4, and code that needs what it provides.
HEADERS = {
    "config.h": "#ifndef PRIMITIV_USE_EIGEN\n#error\n#endif\nint x;",
    "version.h": "const char *x = PRIMITIV_VERSION;",
    **{
        f"core/{name.lower()}.h": f"auto x = sizeof(primitiv::{name});"
        for name in "Error Shape Tensor Graph Device Operator Parameter Model Initializer Optimizer".split()
    },
    "core/initializer_impl.h": "primitiv::initializers::XavierUniform x;",
    "core/optimizer_impl.h": "primitiv::optimizers::Adam x;",
    "core/functions.h": "auto f(primitiv::Node x) { return primitiv::functions::tanh(x) + 1; }",
    "core/basic_functions.h": "auto f(primitiv::Node x) { return primitiv::functions::tanh(x); }",
    "core/arithmetic.h": "auto f(primitiv::Node x) { return x + 1; }",
    "contrib/functions.h": "auto f(primitiv::Node x) { return primitiv::functions::selu(x); }",
    "devices/naive/device.h": "primitiv::devices::Naive x;",
    "devices/eigen/device.h": "primitiv::devices::Eigen x;",
}


class Install(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.prefix = Path(scratch.name)
        cls.include = cls.prefix / "include"
        command = [os.environ["CMAKE"], "--install", os.environ["BUILD"], "--prefix", cls.prefix]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    def test_a_script_builds_and_trains(self):
        program, lib = self.prefix / "xor", next(self.prefix.rglob("libprimitiv.so")).parent
        command = [*COMPILER, ROOT / "examples/xor.cc", f"-I{self.include}", f"-L{lib}", "-lprimitiv", "-o", program]
        subprocess.run(command, check=True)
        environment = os.environ | {"LD_LIBRARY_PATH": str(lib), "PRIMITIV_DEVICE": "eigen"}
        self.assertIn("0 xor 1 = 1.00", subprocess.check_output([program], env=environment, text=True))

    def test_each_header_path_of_version_0_4_compiles_alone(self):
        headers = dict(HEADERS)
        if "#define PRIMITIV_USE_OPENCL" in (self.include / "primitiv/config.h").read_text():
            headers["devices/opencl/device.h"] = "primitiv::devices::OpenCL x(0, 0);"
        command = [*COMPILER, "-Wall", "-Wextra", "-Werror", "-fsyntax-only", f"-I{self.include}", "-xc++", "-"]
        for header, code in headers.items():
            with self.subTest(header):
                subprocess.run(command, input=f"#include <primitiv/{header}>\n{code}\n", text=True, check=True)

    def test_headers_include_only_each_other_and_the_standard_library(self):
        headers = list(self.include.rglob("*.h"))
        self.assertGreater(len(headers), len(HEADERS))
        for header in headers:
            for name in re.findall(r'^#include ["<](.*)[">]', header.read_text(), re.MULTILINE):
                self.assertTrue(re.fullmatch("[a-z_]+", name) or (self.include / name).exists(), f"{header}: {name}")


if __name__ == "__main__":
    unittest.main()
