"""Runs the cases of ranks.cc, and mnist_mpi, under Open MPI's mpirun. All traffic stays on this machine."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from examples_test import DEVICES, PROGRAMS, run, write_data

LOCAL = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "ASAN_OPTIONS": "detect_leaks=0",  # Open MPI keeps memory to the end.
}


def mpirun(ranks, program, *arguments, transport="vader", binding="none"):
    options = ["--host", f"localhost:{ranks}", "--bind-to", binding, "--mca", "btl", f"self,{transport}"]
    command = [os.environ["MPIRUN"], "-n", str(ranks), *options, PROGRAMS / program, *map(str, arguments)]
    # The limit only turns a hang into a failure.
    return subprocess.run(command, env=os.environ | LOCAL, capture_output=True, text=True, check=False, timeout=600)


class Mpi(unittest.TestCase):
    def setUp(self):
        if not os.environ["MPIRUN"]:
            self.assertNotEqual(os.environ.get("CI"), "true", "MPI is missing")
            self.skipTest("MPI is missing")
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        self.file = self.folder / "run"

    def passes(self, ranks, case, device="eigen", transport="vader"):
        result = mpirun(ranks, "primitiv-test-ranks", case, device, self.file, transport=transport)
        if "no usable device" in result.stderr and os.environ.get("CI") != "true":
            self.skipTest(result.stderr)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn("passed", result.stdout)
        return result.stdout

    def fails(self, case, text):
        result = mpirun(2, "primitiv-test-ranks", case, "naive", self.file)
        self.assertNotEqual(result.returncode, 0)
        self.assertNotIn("passed", result.stdout)
        self.assertIn(text, result.stderr)

    def test_ranks_match_one_process(self):
        self.passes(3, "match")
        self.passes(2, "match", transport="tcp")
        for device in DEVICES:
            with self.subTest(device):
                self.passes(2, "match", device)

    def test_ranks_draw_different_masks(self):
        self.passes(2, "masks")

    def test_a_large_model_on_two_devices_crosses_exactly(self):
        self.passes(2, "messages")

    def test_16_bit_weights_keep_their_type_and_gradients_their_bits(self):
        self.passes(2, "types")

    def test_ranks_divide_the_cores(self):
        cores = int(self.passes(1, "threads").split()[0])
        threads = os.environ.get("PRIMITIV_THREADS") or max(1, cores // 2)
        self.assertEqual(self.passes(2, "threads").splitlines().count(f"{threads} threads"), 2)

    def test_ranks_warn_when_their_binding_leaves_cores_idle(self):
        if len(os.sched_getaffinity(0)) < 2 or "PRIMITIV_THREADS" in os.environ:
            self.skipTest("no core would be idle")
        for binding, warnings in [("hwthread", 1), ("none", 0)]:
            result = mpirun(1, "primitiv-test-ranks", "threads", "eigen", self.file, binding=binding)
            self.assertEqual(result.stderr.count("--bind-to none"), warnings, result.stderr)

    def test_a_signal_to_one_rank_stops_all_and_they_resume_exactly(self):
        self.passes(3, "resume")

    def test_a_run_continues_with_any_number_of_ranks(self):
        for ranks, steps in [(2, 4), (3, 8), (1, 12), (2, 16)]:
            self.assertIn(f"{steps} steps", self.passes(ranks, "continue"))
        self.fails("unshared", "only some ranks see")

    def test_different_models_are_refused(self):
        self.fails("shape", 'rank 0 has "w" of shape [2,3]x1, rank 1 has "w" of shape [3,2]x1')
        self.fails("freeze", "ranks 0 and 1 differ")

    def test_a_rank_that_strays_ends_the_job(self):
        self.fails("throw", "thrown by rank 1")
        self.fails("leave", "the end of its program")
        self.fails("exit", "straying")
        self.fails("die", "straying")

    def test_mnist_mpi_learns_prints_once_and_hands_over_to_mnist(self):
        write_data(self.folder / "data")
        options = ["--data", self.folder / "data", "--device", "eigen", "--checkpoint", self.file]
        result = mpirun(2, "mnist_mpi", *options, "--epochs", 3, transport="tcp")
        self.assertEqual(result.returncode, 0, result.stderr)
        heads = ["data set", "device", "epoch  1", "epoch  2", "epoch  3", "test accuracy"]
        self.assertEqual([line.split(":")[0] for line in result.stdout.splitlines()], heads)
        self.assertGreater(float(result.stdout.split()[-1][:-1]), 99)
        self.assertIn("continuing after 15 steps\nepoch  4", run("mnist", *options, "--epochs", 4).stdout)


if __name__ == "__main__":
    unittest.main()
