"""Builds the checkout's last commit inside a user's project, by FetchContent and by add_subdirectory.

CXX chooses the compiler. The library is compiled once.
"""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


class Subproject(unittest.TestCase):
    def train(self, build, *options):
        settings = ["-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", "-DPRIMITIV_WERROR=ON", *options]
        subprocess.run(["cmake", "-S", HERE / "consumer", "-B", build, "--log-level=WARNING", *settings], check=True)
        subprocess.run(["cmake", "--build", build], check=True)
        environment = os.environ | {"PRIMITIV_DEVICE": "eigen"}
        self.assertIn("0 xor 1 = 1.00", subprocess.check_output([build / "train"], env=environment, text=True))

        self.assertIn("Total Tests: 0", subprocess.check_output(["ctest", "-N"], cwd=build, text=True))
        self.assertIn("\nCMAKE_BUILD_TYPE:STRING=\n", (build / "CMakeCache.txt").read_text())
        commands = json.loads((build / "compile_commands.json").read_text())
        (own,) = (entry["command"] for entry in commands if entry["file"].endswith("/xor.cc"))
        self.assertNotRegex(own, r" -[WOfm]")
        self.assertFalse([entry for entry in commands if entry["file"].endswith(("_test.cc", "/main.cc"))])

    def test_both_routes_train_and_leave_the_project_alone(self):
        commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()
        with tempfile.TemporaryDirectory() as scratch:
            build = Path(scratch)
            self.train(build, f"-DGIT_URL={ROOT.as_uri()}", f"-DGIT_TAG={commit}")
            self.train(build, "-DGIT_URL=", f"-DFOLDER={build}/_deps/primitiv-src")


if __name__ == "__main__":
    unittest.main()
