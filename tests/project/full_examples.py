"""Runs the two full examples, which the variables DIGITS and SHAKESPEARE name, on made-up data."""

import math
import random
import re
import struct
import subprocess
import tempfile
import unittest
import wave
from pathlib import Path

from programs import ProgramTest, run

ROOT = Path(__file__).resolve().parents[2]


class ExampleTest(ProgramTest):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        self.out = self.folder / "out"


class SpokenDigits(ExampleTest):
    def write_tone(self, digit, take, rate=8000):
        """A tone in noise, of any loudness and length, whose pitch is the digit."""
        generator = random.Random(100 * take + digit)
        loudness = generator.choice([200, 30000])
        turn = 2 * math.pi * 300 * (digit + 1) / rate
        samples = [
            round(loudness * (math.sin(turn * i) + generator.uniform(-0.05, 0.05)))
            for i in range(generator.randrange(3000, 7000))
        ]
        with wave.open(str(self.folder / f"{digit}_tone_{take}.wav"), "wb") as file:
            file.setparams((1, 2, rate, 0, "NONE", ""))
            file.writeframes(struct.pack(f"<{len(samples)}h", *samples))

    def digits(self, *arguments):
        return run("DIGITS", "--data", self.folder, "--out", self.out, *arguments)

    def test_the_exported_c_gives_the_same_scores_from_pcm(self):
        for digit in range(10):
            for take in [0, 1, *range(5, 13)]:
                self.write_tone(digit, take)
        output = self.output(self.digits("--epochs", 15))
        accuracy = re.search(r"accuracy +(\S+)% of 20 test", output)[1]
        self.assertGreater(float(accuracy), 80)
        self.assertIn("filters.0.weight", (self.out / "report.html").read_text())

        program, trials = self.out / "check", (self.out / "trials.txt").read_text()
        sources = [ROOT / "examples/spoken_digits/check.c", self.out / "digits.c"]
        flags = ["-std=c99", "-pedantic", "-O1", "-Wall", "-Wextra", "-Werror", f"-I{self.out}"]
        subprocess.run(["cc", *flags, *sources, "-o", program], check=True)

        def check(text):
            return subprocess.run([program], input=text, capture_output=True, text=True)

        output = self.output(check(trials))
        self.assertIn(f"{accuracy}% of 20 recordings", output)
        self.assertIn("200 of 200 equal", output)
        digit, score, rest = trials.split(" ", 2)
        changed = check(f"{digit} {int(score) + 1} {rest}")
        self.assertEqual(changed.returncode, 1)
        self.assertIn("199 of 200 equal", changed.stdout)
        self.assert_refused(check(trials[:-100]), "cannot read trial 20")
        self.assert_refused(self.digits(), "already exists")

    def test_validation_leaves_the_test_takes_unread(self):
        (self.folder / "3_broken_0.wav").write_text("no sound")
        for take in (5, 10, 11):
            self.write_tone(3, take)
        self.assert_refused(self.digits(), "3_broken_0.wav")
        self.assertIn("of 1 validation", self.output(self.digits("--validation", "--epochs", 1)))

    def test_refuses_bad_input_before_training(self):
        self.assert_refused(self.digits(), "free-spoken-digit-dataset")
        self.write_tone(1, 0, rate=16000)
        self.assert_refused(self.digits(), "at 16000 Hz")
        (self.folder / "0.wav").touch()
        self.assert_refused(self.digits(), "expected a name such as")
        self.assertFalse(self.out.exists())


class Shakespeare(ExampleTest):
    def shakespeare(self, text, *arguments):
        path = self.folder / "text"
        path.write_text(text)
        return run("SHAKESPEARE", "--data", path, *arguments)

    def test_both_models_learn_a_line(self):
        arguments = ["--steps", 25, "--sample-length", 60, "--out", self.out]
        output = self.output(self.shakespeare("lazy fox\n" * 100, *arguments))
        losses = re.search(r"validation loss +(\S+) in float, (\S+) at W4A4", output).groups()
        for loss in losses:
            self.assertLess(float(loss), 0.5)
        self.assertIn("lazy fox", output)
        report = (self.out / "report.html").read_text()
        self.assertIn("tokens.weight", report)
        self.assertNotIn("head.weight", report)  # It is the same tensor.

    def test_refuses_a_short_text(self):
        self.assert_refused(self.shakespeare("To be"), "at least 650")


if __name__ == "__main__":
    unittest.main()
