"""TensorBoard's own readers load a log, and agree with its CSV file, also after a run has gone back to a checkpoint."""

import csv
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator
from tensorboard.util.tensor_util import make_ndarray


class Readers(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def train(self, steps, rate):
        options = (
            f"--layers 1 --width 8 --context 4 --validate-every 2 --sample 0 --steps {steps} --rate {rate}".split()
        )
        files = ["--text", __file__, "--checkpoint", "run", "--log", "log"]
        subprocess.run([os.environ["CHAR_LM"], *options, *files], cwd=self.folder, check=True, capture_output=True)

    def expect_steps(self, last):
        with open(self.folder / "log/scalars.csv", newline="") as file:
            rows = list(csv.DictReader(file))
        for_scripts = event_accumulator.EventAccumulator(str(self.folder / "log")).Reload()
        of_the_server = plugin_event_accumulator.EventAccumulator(str(self.folder / "log")).Reload()
        self.assertEqual(for_scripts.Tags()["scalars"], ["loss/training", "loss/held out"])
        for name in for_scripts.Tags()["scalars"]:
            expected = [(int(row["step"]), np.float32(float(row["value"]))) for row in rows if row["name"] == name]
            self.assertEqual([step for step, _ in expected], list(range(2, last + 1, 2)))
            self.assertEqual([(event.step, event.value) for event in for_scripts.Scalars(name)], expected)
            self.assertEqual([(e.step, make_ndarray(e.tensor_proto)) for e in of_the_server.Tensors(name)], expected)

    def test_a_run_that_continues_goes_back_and_starts_anew(self):
        self.train(4, 0.01)
        self.expect_steps(4)
        shutil.copy(self.folder / "run", self.folder / "earlier")
        self.train(12, 0.01)
        self.expect_steps(12)
        (self.folder / "earlier").replace(self.folder / "run")
        self.train(8, 0.1)
        self.expect_steps(8)
        (self.folder / "run").unlink()
        self.train(2, 0.05)
        self.expect_steps(2)


if __name__ == "__main__":
    unittest.main()
