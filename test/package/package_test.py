"""Packages the build, unpacks the packages outside the checkout, and trains against them by each route."""

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
CMAKE = os.environ["CMAKE"]
COMPILER = [os.environ["CXX"], *shlex.split(os.environ["CXXFLAGS"])]


def run(*command, **variables):
    environment = os.environ | {"PRIMITIV_DEVICE": "", "LD_LIBRARY_PATH": ""} | variables
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
    return result.stdout


def symbols(*arguments):
    """The kind of each symbol that a library or program defines, by its name."""
    lines = run("nm", "--defined-only", "--demangle", *arguments).splitlines()
    return {line[19:]: line[17] for line in lines if len(line) > 19 and line[16] == " "}


class Packages(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.folder = Path(scratch.name)
        run(os.environ["CPACK"], "--config", f"{os.environ['BUILD']}/CPackConfig.cmake", "-B", cls.folder / "made")
        (tarball,) = cls.folder.glob("made/*.tar.gz")
        run("tar", "-xf", tarball, "-C", cls.folder)
        (unpacked,) = cls.folder.glob("primitiv-*")
        cls.prefix = unpacked.rename(cls.folder / "moved here")
        cls.include = cls.prefix / "include"
        cls.lib = next(cls.prefix.rglob("pkgconfig")).parent
        (cls.folder / "no drivers").mkdir()

    def expect_training(self, program, **variables):
        text = run(program, OCL_ICD_VENDORS=self.folder / "no drivers", **variables)
        self.assertIn("device: Eigen", text)
        self.assertIn("0 xor 1 = 1.00", text)

    def build(self, source, prefix, *options):
        build = tempfile.mkdtemp(dir=self.folder)
        run(CMAKE, "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}", *options)
        return Path(build)

    def has(self, feature):
        return f"#define PRIMITIV_USE_{feature}" in (self.include / "primitiv/config.h").read_text()

    def shared_library(self):
        if not (self.lib / "libprimitiv.so").exists():
            self.skipTest("the library is static")
        return self.lib / "libprimitiv.so"

    def debs(self):
        if not shutil.which("dpkg-shlibdeps") and os.environ.get("CI") != "true":
            self.skipTest("dpkg-dev is not installed")
        return sorted(self.folder.glob("made/*.deb"), key=lambda path: len(path.name))

    def vocabulary(self):
        (self.folder / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\nplay\n##ing\n")
        return self.folder

    def test_the_tarball_s_programs_run_where_it_is_put(self):
        self.expect_training(self.prefix / "bin/primitiv-xor")
        self.assertIn("--epochs", run(self.prefix / "bin/primitiv-mnist", "--help"))
        self.assertIn("agree", run(self.prefix / "bin/primitiv", "check", "--device", "eigen", "softmax"))

    def test_the_library_finds_its_openmp_module(self):
        self.shared_library()
        if not self.has("OPENMP"):
            self.skipTest("built without OpenMP")
        listed = json.loads(run(self.prefix / "bin/primitiv", "devices", "--json"))["devices"]
        self.assertEqual([device["error"] for device in listed if device["spec"] == "openmp"], [None])

    def test_the_tarball_brings_what_a_bare_system_lacks(self):
        self.shared_library()
        for program in ["primitiv", "primitiv-mnist"]:
            found = re.findall(r"(\S+)\.so\S* => (.*) \(", run("ldd", self.prefix / "bin" / program))
            outside = {name for name, path in found if not path.startswith(str(self.prefix))}
            self.assertLessEqual(outside, {"libc", "libm", "libstdc++", "libgcc_s", "libz", "libasan", "libubsan"})

    def test_cmake_install_and_a_bare_compiler_command(self):
        prefix, program = self.folder / "installed", self.folder / "bare"
        lib = prefix / self.shared_library().parent.relative_to(self.prefix)
        run(CMAKE, "--install", os.environ["BUILD"], "--prefix", prefix)
        source = prefix / "share/primitiv/examples/xor.cc"
        run(*COMPILER, "-std=c++20", source, f"-I{prefix}/include", f"-L{lib}", "-lprimitiv", "-o", program)
        self.expect_training(program, LD_LIBRARY_PATH=lib)

    def test_each_main_header_compiles_alone(self):
        options, source = ["-std=c++20", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"], self.folder / "alone.cc"
        optional = ["data.h", "text.h", "models.h", "distributed/world.h"]
        for header in ["primitiv.h", "version.h", "functions/functions.h", *optional]:
            if header in optional and not (self.include / "primitiv" / header).exists():
                continue
            with self.subTest(header):
                source.write_text(f"#include <primitiv/{header}>\nint main() {{}}\n")
                run(*COMPILER, *options, f"-I{self.include}", source)

    def test_the_whole_manual_is_installed(self):
        source, installed = HERE.parents[1], self.prefix / "share/doc/primitiv"
        pages = [page.relative_to(source) for page in [*source.glob("*.md"), *source.glob("docs/**/*.md")]]
        self.assertLessEqual({"guide", "internals"}, {page.parent.name for page in pages})
        self.assertEqual([page for page in pages if not (installed / page).exists()], [])

    def test_headers_include_only_each_other_and_the_standard_library(self):
        headers = list(self.include.rglob("*.h"))
        self.assertGreater(len(headers), 50)
        for header in headers:
            for name in re.findall(r'^#include ["<](.*)[">]', header.read_text(), re.MULTILINE):
                self.assertTrue(re.fullmatch("[a-z_]+", name) or (self.include / name).exists(), f"{header}: {name}")

    def test_pkg_config(self):
        flags = run("pkg-config", "--cflags", "--libs", "primitiv", PKG_CONFIG_PATH=self.lib / "pkgconfig")
        source, program = self.prefix / "share/primitiv/examples/xor.cc", self.folder / "xor"
        self.assertNotIn("-std=", flags)
        run(*COMPILER, "-std=c++2b", source, *shlex.split(flags), "-o", program)
        self.expect_training(program, LD_LIBRARY_PATH=self.lib)

    def test_pkg_config_knows_the_optional_libraries(self):
        path = self.lib / "pkgconfig"
        if (path / "primitiv-models.pc").exists():
            flags = run("pkg-config", "--libs", "primitiv-models", PKG_CONFIG_PATH=path).split()
            self.assertLessEqual({"-lprimitiv-models", "-lprimitiv-text", "-lprimitiv-data", "-lprimitiv"}, set(flags))
        if not (path / "primitiv-text.pc").exists():
            self.skipTest("built without primitiv::text")
        flags, program = (
            run("pkg-config", "--cflags", "--libs", "primitiv-text", PKG_CONFIG_PATH=path),
            self.folder / "t",
        )
        run(*COMPILER, "-std=c++20", HERE / "consumer/tokenize.cc", *shlex.split(flags), "-o", program)
        self.assertEqual(run(program, self.vocabulary(), LD_LIBRARY_PATH=self.lib), "2 4 5 3 \n")

    def test_the_examples_build_from_their_installed_source(self):
        build = self.build(self.prefix / "share/primitiv/examples", self.prefix)
        run(CMAKE, "--build", build, "--target", "xor")
        self.expect_training(build / "primitiv-xor")

    def test_find_package_with_the_debs(self):
        debs = self.debs()
        for deb in debs:
            run("dpkg-deb", "--extract", deb, self.folder / "root")
        components = ";".join(re.findall(r"primitiv-(mpi|data|text|models)_", " ".join(deb.name for deb in debs)))
        build = self.build(HERE / "consumer", self.folder / "root/usr", f"-DCOMPONENTS={components}")
        run(CMAKE, "--build", build)
        self.expect_training(build / "train")
        self.expect_training(self.folder / "root/usr/bin/primitiv-xor")
        if "data" in components:
            self.assertEqual(run(build / "read_image", HERE.parent / "fixtures/data/RGB.png"), "[13,9,3]x1\n")
        if "text" in components:
            self.assertEqual(run(build / "tokenize", self.vocabulary()), "2 4 5 3 \n")

    def test_the_deb_depends_on_what_it_loads_and_not_on_mpi(self):
        deb = self.debs()[0]
        depends = run("dpkg-deb", "--field", deb, "Depends")
        self.assertNotIn("mpi", depends + run("dpkg-deb", "--contents", deb).replace("mnist_mpi.cc", ""))
        for name in ["libc6", "libstdc++6", "libfmt", "libspdlog", "zlib1g"]:
            self.assertIn(name, depends)
        self.assertNotRegex(depends, "jpeg|png|webp|csv|zip|onig|utf8proc")
        self.assertEqual("libclblast" in depends, self.has("OPENCL"))

    def test_the_deb_of_an_optional_library_depends_on_what_that_uses(self):
        self.shared_library()
        needs = {
            "primitiv-data": ["jpeg", "libpng", "libwebp", "libzip"],
            "primitiv-text": ["libonig", "libutf8proc"],
            "primitiv-models": ["primitiv-data (=", "primitiv-text (="],
        }
        for deb in self.debs()[1:]:
            depends = run("dpkg-deb", "--field", deb, "Depends")
            for name in ["primitiv (=", *needs.get(deb.name.split("_")[0], [])]:
                self.assertIn(name, depends, deb.name)

    def test_the_library_is_small_and_versioned(self):
        self.assertRegex(run("readelf", "--dynamic", self.shared_library()), r"soname: \[libprimitiv\.so\.\d+\.\d+\]")
        if os.environ["CONFIG"] == "Release":
            self.assertLessEqual(self.shared_library().stat().st_size, 5e6)

    def test_exactly_the_public_api_is_exported(self):
        exported = symbols("--dynamic", self.shared_library())
        self.assertGreater(len(exported), 300)
        for name in ["Error", "NotImplementedError", "Model", "Operator", "Optimizer", "devices::Eigen"]:
            self.assertIn(f"typeinfo for primitiv::{name}", exported)
        internal = r"primitiv::(plan|ops|cpu|logging|devices::[a-z]+)::|GraphState::|Runtime::|InputFile|fmt::|spdlog::"
        self.assertEqual([name for name in exported if "primitiv::" not in name or re.search(internal, name)], [])

        # A function that the library defines and hides must not be one that an installed header declares.
        paths = [path for path in self.include.rglob("*.h") if path.parent.name not in ["text", "models"]]
        headers = "".join(re.sub("//.*", "", path.read_text()) for path in paths)
        public = set(
            re.findall(r"^(?:class|struct) (?:PRIMITIV_\w+ )?(\w+) [^;\n]*{|^\w.*[ &*](\w+)\(", headers, re.MULTILINE)
        )
        names = "|".join(name for pair in public for name in pair if name)
        declared = rf"primitiv::((functions|nn|io|optimizers|initializers|devices|detail)::)?({names})\b"
        defined = symbols(Path(os.environ["BUILD"]) / "libprimitiv_internals.a")
        hidden = [name for name, kind in defined.items() if kind == "T" and name not in exported]
        self.assertGreater(len(hidden), 100)
        self.assertEqual([name for name in hidden if re.match(declared, name)], [])

    def test_what_links_the_internals_gets_no_second_copy_of_the_library_s_state(self):
        self.shared_library()
        build = Path(os.environ["BUILD"])
        self.assertIn("primitiv::detail::context", symbols(build / "lib/libprimitiv.so"))
        for file in [build / "bin/primitiv", *build.glob("lib/libprimitiv-*.so")]:
            self.assertNotIn("primitiv::detail::context", symbols(file), file)
        for name in ["data", "text", "models"]:
            for library in self.lib.glob(f"libprimitiv-{name}.so"):
                foreign = [s for s in symbols("--dynamic", library) if f"primitiv::{name}::" not in s]
                # The loader merges the virtual tables and type information of a class that is defined in a header.
                self.assertEqual([s for s in foreign if not s.startswith(("vtable for", "typeinfo "))], [])


if __name__ == "__main__":
    unittest.main()
