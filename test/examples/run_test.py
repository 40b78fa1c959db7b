"""Runs a copy of ./run with stand-ins for the package manager and CMake, and a loopback server for the download."""

import functools
import gzip
import hashlib
import http.server
import re
import shutil
import subprocess
import tempfile
import threading
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NAMES = [line.split()[1] for line in (ROOT / "examples/mnist.md5").read_text().splitlines() if line[0] != "#"]
REAL_TOOLS = (
    "basename bash cat curl dirname env find grep gzip md5sum mkdir mktemp mv nproc readlink realpath rm rmdir touch wc"
)


class Handler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.requests.append(self.path)
        super().do_GET()


class Run(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        self.project, self.tools, self.served = (self.folder / name for name in ["my project", "tools", "served"])
        self.digits = self.folder / "cache/primitiv/mnist"
        for folder in [
            self.project / "examples",
            self.project / "test",
            self.project / "build/bin",
            self.tools,
            self.served,
        ]:
            folder.mkdir(parents=True)
        shutil.copy(ROOT / "run", self.project)
        shutil.copytree(ROOT / ".ci", self.project / ".ci")
        shutil.copy(ROOT / "test/parallel.sh", self.project / "test")

        for tool in REAL_TOOLS.split():
            (self.tools / tool).symlink_to(shutil.which(tool))
        for stand_in in [self.tools / "apt-get", self.tools / "cmake", self.project / "build/bin/mnist"]:
            self.script(stand_in, 'echo "${0##*/} $*" >>"$LOG"')
        self.script(self.tools / "dpkg-query", '[[ " $MISSING " != *" ${!#} "* ]] && echo installed')
        self.script(self.tools / "id", 'echo "$USER_ID"')

        sums = ""
        for name in NAMES:
            (self.served / name).write_bytes(gzip.compress(name.encode()))
            sums += f"{hashlib.md5(name.encode()).hexdigest()} {name}\n"
        (self.project / "examples/mnist.md5").write_text(sums)
        self.server = http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=self.served))
        self.server.requests = []
        threading.Thread(target=self.server.serve_forever, args=[0.01]).start()
        self.addCleanup(self.server.server_close)
        self.addCleanup(self.server.shutdown)

    def script(self, path, line):
        path.write_text(f"#!/usr/bin/env bash\n{line}\n")
        path.chmod(0o755)

    def launch(self, *arguments, missing="", user=0):
        """Returns the exit status, the messages, and the calls of the stand-ins."""
        log = self.folder / "log"
        log.write_text("")
        environment = {
            "PATH": str(self.tools),
            "HOME": str(self.folder),
            "XDG_CACHE_HOME": str(self.folder / "cache"),
            "PRIMITIV_MNIST_URL": f"http://127.0.0.1:{self.server.server_port}",
            "LOG": str(log),
            "MISSING": missing,
            "USER_ID": str(user),
        }
        command = [self.project / "run", *arguments]
        result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        return result.returncode, result.stderr, log.read_text()

    def test_installs_only_what_is_missing_and_needed(self):
        status, messages, calls = self.launch("build", missing="cmake zlib1g-dev libgtest-dev dataset-fashion-mnist")
        self.assertEqual(status, 0, messages)
        self.assertIn("installing cmake zlib1g-dev\n", messages)
        self.assertRegex(calls, r"apt-get install .*recommends cmake zlib1g-dev\n")
        self.assertNotIn("mnist", calls)
        self.assertNotIn("apt-get", self.launch("build")[2])

    def test_uses_sudo_unless_root_and_without_it_says_what_to_install(self):
        status, messages, calls = self.launch("build", missing="cmake", user=1000)
        self.assertEqual((status, calls), (1, ""))
        self.assertIn("apt-get install cmake", messages)
        self.script(self.tools / "sudo", 'echo sudo >>"$LOG"; "$@"')
        self.assertIn("sudo\napt-get install", self.launch("build", missing="cmake", user=1000)[2])
        self.assertNotIn("sudo", self.launch("build", missing="cmake")[2])

    def test_mnist_builds_one_target_and_installs_fashion_only_if_it_has_no_other_data(self):
        _, messages, calls = self.launch("mnist", "--epochs", "1", missing="dataset-fashion-mnist")
        self.assertIn("using Fashion-MNIST", messages)
        self.assertRegex(calls, r"(?s)install .*dataset-fashion-mnist\n.*--target mnist\nmnist --epochs 1\n$")
        self.assertNotIn("apt-get", self.launch("mnist", "--data", "x", missing="dataset-fashion-mnist")[2])
        self.assertEqual(self.server.requests, [])

    def test_an_example_is_built_alone_and_gets_its_options(self):
        self.script(self.project / "build/bin/llm", 'printf "[%s]" "$@" >>"$LOG"')
        _, _, calls = self.launch("llm", "generate", "--prompt", "a $b", missing="libonig-dev")
        self.assertRegex(calls, r"(?s)install .*libonig-dev\n.*--target llm\n\[generate\]\[--prompt\]\[a \$b\]$")

    def test_downloads_once(self):
        for _ in range(2):
            status, messages, calls = self.launch("mnist", "--download", missing="dataset-fashion-mnist")
            self.assertEqual(status, 0, messages)
            self.assertNotIn("fashion", calls)
            self.assertTrue(calls.endswith("\nmnist \n"))
            self.assertEqual(len(self.server.requests), 4)
            self.assertEqual(sorted(file.name for file in self.digits.iterdir()), sorted(NAMES))

    def test_keeps_no_bad_download_and_resumes(self):
        file = self.served / NAMES[2]
        good = file.read_bytes()
        for contents in [b"<html>", good[:-4], gzip.compress(b"other"), None]:
            if contents is None:
                file.unlink()
            else:
                file.write_bytes(contents)
            status, messages, calls = self.launch("mnist", "--download")
            self.assertEqual((status, calls), (1, ""))
            self.assertIn(NAMES[2], messages.splitlines()[-1])
            self.assertFalse(self.digits.exists())
        file.write_bytes(good)
        self.assertEqual(self.launch("mnist", "--download")[0], 0)
        self.assertEqual(self.server.requests.count("/" + NAMES[0]), 1)

    def test_repairs_a_damaged_file_in_the_cache(self):
        self.launch("mnist", "--download")
        (self.digits / NAMES[1]).write_bytes(b"")
        self.assertEqual(self.launch("mnist", "--download")[0], 0)
        self.assertEqual((self.digits / NAMES[1]).read_bytes(), (self.served / NAMES[1]).read_bytes())

    def test_check_all_fails_if_one_of_a_part_s_parallel_programs_does(self):
        for failing, expected in [("none", 0), ("plan", 1), ("devices", 1)]:
            for name in ["plan", "devices"]:
                text = f'echo "ran {name}" >>"$LOG"; [[ {name} != {failing} ]]'
                self.script(self.project / f"build/bin/primitiv-test-{name}", text)
            status, _, calls = self.launch("check-all", "kernel-forms")
            self.assertEqual((status, calls.count("ran plan"), calls.count("ran devices")), (expected, 2, 3))

    def test_check_all_runs_the_parts_named_and_names_those_that_fail(self):
        self.script(self.tools / "ctest", 'echo "ctest $*" >>"$LOG"; [[ $* != *package* ]]')
        status, messages, calls = self.launch("check-all", "sanitizers", "static", "test")
        self.assertEqual(status, 1)
        folders = re.findall(r"ctest --test-dir .*/(build\S*)", calls)
        self.assertEqual(folders, ["build/sanitizers", "build", "build"])
        self.assertRegex(calls, r"(?s)-DBUILD_SHARED_LIBS=OFF\n.*package.*-UBUILD_SHARED_LIBS\n.*ctest")
        self.assertIn("these parts failed: static\n", messages)

        status, messages, calls = self.launch("check-all", "test", "speling")
        self.assertEqual((status, calls), (1, ""))
        self.assertIn("no part speling", messages)

    def test_docs_installs_doxygen_and_runs_it_on_the_build_s_settings(self):
        self.script(self.tools / "doxygen", 'echo "doxygen $* in $PWD" >>"$LOG"')
        status, messages, calls = self.launch("docs", missing="doxygen")
        self.assertEqual(status, 0, messages)
        self.assertRegex(calls, r"(?s)install .*doxygen\n.*\ndoxygen .*/build/Doxyfile in .*/my project\n$")
        self.assertNotIn("--build", calls)

    def test_fuzz_gets_its_arguments(self):
        status, messages, calls = self.launch("fuzz", "5", "speling")
        self.assertEqual((status, calls), (1, ""))
        self.assertIn("there is no fuzzer speling", messages)

    def test_lint_and_format_reach_their_tools_and_fail_with_them(self):
        self.script(self.tools / "clang-format-14", 'echo "clang-format $1" >>"$LOG"; exit 3')
        (self.tools / "sort").symlink_to(shutil.which("sort"))
        self.script(self.tools / "cmp", "true")  # The Python packages count as installed.
        for arguments, option, expected in [
            ("lint", "--dry-run", 3),
            ("format", "-i", 3),
            ("check-all lint", "--dry-run", 1),
        ]:
            status, _, calls = self.launch(*arguments.split())
            self.assertEqual((status, calls.splitlines()[-1]), (expected, f"clang-format {option}"))

    def test_an_unknown_command_gets_the_usage(self):
        status, messages, _ = self.launch("fly")
        self.assertEqual(status, 2)
        self.assertIn("usage:", messages)


if __name__ == "__main__":
    unittest.main()
