"""Runs the programs that the variables DEMO, ACCURACY and BENCH name, as a user would."""

import gzip
import json
import os
import random
import re
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

SIDE = 28


def run(program, *arguments):
    command = [os.environ[program], *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def write_idx(path, shape, values):
    header = struct.pack(f">4B{len(shape)}I", 0, 0, 8, len(shape), *shape)
    path.write_bytes(gzip.compress(header + bytes(values)))


def write_split(folder, name, count):
    """Noise with a bright stripe, whose height in the image is the class."""
    generator = random.Random(name)
    labels = [generator.randrange(10) for _ in range(count)]
    pixels = [
        generator.randrange(64) + (190 if row // 2 == label + 2 else 0)
        for label in labels
        for row in range(SIDE)
        for _ in range(SIDE)
    ]
    write_idx(folder / f"{name}-images-idx3-ubyte.gz", [count, SIDE, SIDE], pixels)
    write_idx(folder / f"{name}-labels-idx1-ubyte.gz", [count], labels)


class ProgramTest(unittest.TestCase):
    def output(self, result):
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def assert_refused(self, result, reason):
        self.assertGreater(result.returncode, 0)
        self.assertIn(reason, result.stderr)
        self.assertEqual(result.stdout, "")


class TrainingTest(ProgramTest):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        write_split(self.folder, "train", 600)


class Demo(TrainingTest):
    def demo(self, *arguments):
        return run("DEMO", "--data", self.folder, "--output", self.folder / "packed", *arguments)

    def test_learns_at_four_bits(self):
        write_split(self.folder, "t10k", 50)
        output = self.output(self.demo())
        self.assertGreater(float(re.search(r"accuracy +(\S+)% of 50 test", output)[1]), 90)
        self.assertRegex(output, r"weight_fake_quant .* 4 ")
        self.assertIn("epoch 5/5", output)
        self.assertNotIn("\r", output)
        self.assertIn("500 of 500 equal", output)
        self.assertIn(f"{(self.folder / 'packed').stat().st_size / 1000:.1f} kB on disk", output)

    def test_converts_wide_activations_with_float_parts(self):
        output = self.output(self.demo("--validation", "--epochs", 1, "--activation-bits", 32))
        self.assertIn("with float parts", output)
        self.assertIn("1000 of 1000 equal", output)

    def test_validates_in_float_without_the_test_files(self):
        widths = ["--weight-bits", 32, "--activation-bits", 32]
        output = self.output(self.demo("--validation", "--epochs", 1, *widths))
        self.assertIn("of 100 validation images", output)
        self.assertNotIn("fake_quant", output)

    def test_the_seed_decides_the_saved_state(self):
        def state(seed):
            path = self.folder / "state.safetensors"
            self.output(self.demo("--validation", "--epochs", 1, "--seed", seed, "--save", path))
            return path.read_bytes()

        first = state(1)
        self.assertTrue(first == state(1))
        self.assertTrue(first != state(2))

    def test_refuses_bad_input_before_training(self):
        self.assert_refused(self.demo(), "dataset-fashion-mnist")
        self.assert_refused(self.demo("--weight-bits", 1), "--weight-bits")
        self.assert_refused(self.demo("--save", self.folder / "absent" / "state"), "absent")
        write_idx(self.folder / "train-labels-idx1-ubyte.gz", [2], [0, 1])
        self.assert_refused(self.demo("--validation"), "expected [count, 28, 28] and [count]")


class Accuracy(TrainingTest):
    def figure(self, name, *arguments):
        folders = ["--data", self.folder, "--output", self.folder]
        return self.output(run("ACCURACY", name, *folders, "--validation", *arguments))

    def test_runs_the_exported_c(self):
        output = self.figure("tiny-c", "--seeds", 3, 4)
        self.assertGreater(float(re.search(r"tiny-c: (\S+) ±", output)[1]), 90)
        self.assertLess(int(re.search(r"all 100 images, with at most (\d+)", output)[1]), 6000)
        self.assertIn("digits_run", (self.folder / "digits.c").read_text())

    def test_plots_the_methods(self):
        self.assertIn("| `dorefa` |", self.figure("methods", "--seeds", 0, "--epochs", 1))
        self.assertIn("dorefa", (self.folder / "accuracy.svg").read_text())

    def test_asks_for_mnist(self):
        self.assert_refused(run("ACCURACY", "binary-cnn"), "--data")


class Bench(ProgramTest):
    def test_prints_one_object_for_each_mode(self):
        for mode in ("float", "w8a8", "w4a4-lsq"):
            arguments = ["train", "cnn", "--mode", mode, "--seconds", 0, "--json"]
            result = json.loads(self.output(run("BENCH", *arguments)))
            self.assertEqual((result["workload"], result["mode"]), ("cnn", mode))
            self.assertGreater(result["ms"], 0)

    def test_kept_memory_grows_with_the_batch(self):
        def kept(batch):
            arguments = ["memory", "cnn", "--batch", batch, "--steps", 1, "--json"]
            return json.loads(self.output(run("BENCH", *arguments)))["kept"]

        self.assertGreater(kept(16), 1.5 * kept(4))

    def test_refuses_unknown_names(self):
        self.assert_refused(run("BENCH", "train", "vgg"), "resnet8")
        self.assert_refused(run("BENCH", "train", "cnn", "--mode", "w3"), "w4a4-lsq")


if __name__ == "__main__":
    unittest.main()
