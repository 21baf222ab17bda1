"""Runs the program that the variable STEPGRAD names, as a user would."""

import csv
import io
import json
import os
import pty
import random
import resource
import shutil
import signal
import subprocess
import tempfile
import time
import unittest
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

from programs import write_split

PROGRAM = os.environ["STEPGRAD"]
STORED_RUN = Path(__file__).parents[1] / "fixtures/stored/run_v1"
KINDS = ["=1+1", 'iris, "blue"', "<script>rose"]


def write_table(path):
    """Three clusters in units of very different sizes, and a price that follows from them."""
    generator = random.Random(0)
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["height", "width", "price", "kind"])
        for i in range(150):
            height = 5000 + 400 * (i % 3) + generator.gauss(0, 40)
            width = generator.uniform(0, 0.01)
            table.writerow([height, width, height / 10 + 5000 * width, KINDS[i % 3]])


class CommandTest(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        write_table(self.folder / "t.csv")

    def start(self, line, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.Popen([PROGRAM, *line.split()], cwd=self.folder, text=True, **options)

    def finish(self, line, rows=""):
        process = self.start(line, stdin=subprocess.PIPE)
        output, errors = process.communicate(rows)
        return process.returncode, output, errors

    def stepgrad(self, line, rows=""):
        status, output, errors = self.finish(line, rows)
        self.assertEqual(status, 0, f"{line}: {errors}")
        return output

    def assert_refused(self, line, reason):
        status, _, errors = self.finish(line)
        self.assertEqual(status, 1, line)
        self.assertEqual(errors.count("\n"), 1, errors)
        self.assertRegex(errors, reason)

    def summary(self, run):
        return json.loads((self.folder / run / "summary.json").read_text())

    def model(self, run):
        return (self.folder / run / "model.safetensors").read_bytes()


TABLE = "--data t.csv --label kind --ignore price --model spiral --lr 0.01 --epochs 12"


class Train(CommandTest):
    def test_fills_the_folder_from_idx_files(self):
        write_split(self.folder, "train", 300)
        write_split(self.folder, "t10k", 50)
        widths = "--weight-bits 4 --activation-bits 4"
        output = self.stepgrad(f"train --data . --model cnn {widths} --epochs 5 --seed 0 --out a")
        summary = self.summary("a")
        self.assertGreater(summary["accuracy"], 90)
        self.assertEqual(summary["integer_accuracy"], summary["accuracy"])
        self.assertEqual(summary["mismatched_outputs"], 0)
        self.assertEqual(summary["model_bytes"], len(self.model("a")))
        self.assertLess(summary["model_bytes"], 0.53 * summary["parameters"])
        self.assertGreater(summary["seconds"], 0)
        lines = (self.folder / "a/metrics.jsonl").read_text().splitlines()
        self.assertEqual([json.loads(line)["epoch"] for line in lines], [1, 2, 3, 4, 5])
        self.assertIn("<svg", (self.folder / "a/report.html").read_text())
        self.assertIn("epoch 5/5", output)
        self.assertNotIn("\r", output)
        scored = json.loads(self.stepgrad("eval a --json"))
        self.assertEqual((scored["accuracy"], scored["examples"]), (summary["accuracy"], 50))
        self.assertEqual(self.stepgrad("predict a t10k-images-idx3-ubyte.gz").count("\n"), 51)

    def test_the_model_file_alone_predicts_from_raw_rows(self):
        self.stepgrad(f"train {TABLE} --out a")
        self.assertNotIn("<script", (self.folder / "a/report.html").read_text())
        (self.folder / "a/model.safetensors").rename(self.folder / "m")
        shutil.rmtree(self.folder / "a")
        rows = "width;height\n0,005;5800\n0,005;5400\n0,005;5000\n"
        table = list(csv.DictReader(io.StringIO(self.stepgrad("predict m", rows))))
        self.assertEqual([row["kind"] for row in table], [KINDS[2], KINDS[1], "'=1+1"])
        self.assertIn("rose", self.stepgrad("predict m", "5800,0.005"))
        self.assertIn("on 150 examples", self.stepgrad("eval m t.csv"))
        self.assertIn("height", self.stepgrad("inspect m"))

    def test_regression_reaches_c_in_the_labels_units(self):
        data = "--data t.csv --label price --ignore kind"
        self.stepgrad(f"train {data} --model linear:16,relu --lr 0.02 --epochs 40 --out a")
        self.assertGreater(self.summary("a")["r2"], 0.99)
        predicted = float(self.stepgrad("predict a", "5400,0.004").splitlines()[1])
        self.assertAlmostEqual(predicted, 560, delta=5)
        self.stepgrad("export a --out price.c")
        (self.folder / "main.c").write_text("""
            #include <stdio.h>
            #include "price.h"
            #include "price_scaling.h"
            int main(void) {
              const float row[] = {5400, 0.004f};
              uint8_t codes[2]; int32_t output; double value;
              price_encode(row, codes);
              if (price_run(codes, &output) != PRICE_OK) return 1;
              price_decode(&output, &value);
              printf("%.9g", value);
            }""")
        build = "cc -std=c99 -Wall -Werror main.c price.c -lm && ./a.out"
        in_c = subprocess.check_output(build, shell=True, cwd=self.folder)
        self.assertEqual(float(in_c), predicted)
        self.assertIn("model.onnx", self.stepgrad("export a --format onnx"))
        self.stepgrad("export a --out a.dot")
        self.assertIn("digraph", (self.folder / "a.dot").read_text())

    def test_every_method_ships_what_it_trained(self):
        for method in [line.split()[0] for line in self.stepgrad("methods").splitlines()]:
            with self.subTest(method):
                for bits in (4, 2, 1, 8):  # Some are for one width only.
                    flags = f"--method {method} --weight-bits {bits} --out {method}"
                    status, _, errors = self.finish(f"train {TABLE} {flags}")
                    if "-bit tensors" not in errors:
                        break
                self.assertEqual(status, 0, errors)
                self.assertGreater(self.summary(method)["accuracy"], 60)
                self.assertEqual(self.summary(method)["mismatched_outputs"], 0)

    def test_a_float_run_is_quantized_or_trained_further(self):
        self.stepgrad(f"train {TABLE} --weight-bits 32 --activation-bits 32 --out float")
        self.assertIsNone(self.summary("float")["integer_accuracy"])
        self.stepgrad("quantize float/model.safetensors --out w8 --equalize --observer percentile")
        budget = len(self.model("w8")) - 400
        self.stepgrad(f"quantize float --out small --max-bytes {budget}")
        self.assertLessEqual(len(self.model("small")), budget)
        self.stepgrad("quantize float --out w3 --weight-bits 3 --layer-bits 0=w8 --adaround")
        self.stepgrad("train --init float --teacher float --weight-bits 4 --epochs 1 --out w4")
        for run in ("w8", "small", "w3", "w4"):
            self.assertGreater(self.summary(run)["integer_accuracy"], 90, run)
        self.assert_refused("export float", "stepgrad quantize")
        self.assert_refused("quantize float --out float --overwrite", "another folder")

    def test_the_saved_options_repeat_a_run_and_flags_win(self):
        self.stepgrad(f"train {TABLE} --seed 3 --out a")
        self.stepgrad("train --config a/config.json --out b --threads 1")
        self.stepgrad("train --config a/config.json --seed 4 --out c")
        self.assertTrue(self.model("a") == self.model("b") != self.model("c"))
        (self.folder / "typo.json").write_text('{"epoch": 3}')
        self.assert_refused("train --config typo.json --out d", "'epoch'")
        (self.folder / "later.json").write_text('{"version": 2}')
        self.assert_refused("train --config later.json --out d", "version 2")

    def test_a_run_is_not_overwritten_unasked_or_by_one_that_cannot_start(self):
        self.stepgrad(f"train {TABLE} --out a")
        first = self.model("a")
        (self.folder / "a/notes.txt").write_text("mine")
        self.assert_refused(f"train {TABLE} --seed 1 --out a", "--overwrite")
        self.assert_refused(f"train {TABLE} --seed 1 --out a --resume", "--seed is 1, but it was 0")
        self.assert_refused(f"train {TABLE} --model vgg --out a --overwrite", "resnet8")
        self.assertTrue(self.model("a") == first)
        self.stepgrad(f"train {TABLE} --seed 1 --out a --overwrite")
        self.assertTrue(self.model("a") != first)
        self.assertTrue((self.folder / "a/notes.txt").exists())

    def test_export_and_predict_spare_what_is_not_theirs(self):
        self.stepgrad(f"train {TABLE} --out a")
        self.stepgrad("export a --out kind.c")
        self.stepgrad("export a --out kind.c")
        (self.folder / "main.h").write_text("int mine;")
        self.assert_refused("export a --out main.c", "main.h' exists")
        self.assertEqual((self.folder / "main.h").read_text(), "int mine;")
        self.assertFalse((self.folder / "main.c").exists())
        self.assert_refused("export a --out kind.tflite", "expected .c, .onnx")
        self.assert_refused("predict a t.csv --out a/model.safetensors", "the model")
        with (self.folder / "t.csv").open() as rows:
            process = self.start("predict a --out t.csv", stdin=rows)
            self.assertIn("the input file", process.communicate()[1])
        self.stepgrad("quantize a --method nf4 --weight-bits 4 --out b")
        self.assert_refused("export b", "run in float.*--method")

    def test_what_disagrees_with_the_starting_run_is_pointed_out(self):
        self.stepgrad(f"train {TABLE} --out a")
        for flag in ("--task regression", "--scaling none", "--shape 1,2", "--ignore width"):
            self.assert_refused(f"quantize a {flag} --out b", flag.split()[0] + " cannot change")
        for line in ("quantize a --out b", "eval a", f"train {TABLE} --teacher a --out c"):
            self.assertEqual(self.finish(line)[::2], (0, ""), line)
        errors = self.finish("sweep --init a --epochs 0 --bits 8,4 --split-seed 1 --out s")[2]
        self.assertEqual(errors.count("may have seen"), 1)
        with (self.folder / "t.csv").open("a") as table:
            table.write("5000,0.001,505,=1+1\n")
        self.assertIn("may have seen", self.finish("eval a")[2])

    def test_mistakes_get_one_line_and_leave_nothing(self):
        self.assert_refused("fit", "train, quantize")
        self.assert_refused(f"train {TABLE}", "--out")
        self.assert_refused(f"train {TABLE} --out a --epoch 3", "--epoch")
        self.assert_refused(f"train {TABLE} --out a --weight-bits 20", "--weight-bits")
        self.assert_refused(f"train {TABLE} --out a --lr nan", "--lr")
        self.assert_refused("train --data t.csv --label price --out a", "line 2, column 'kind'")
        self.assertFalse((self.folder / "a").exists())
        self.assertIn("--weight-bits", self.stepgrad("train --help"))

    def test_divergence_names_the_layer(self):
        for bits in (32, 8):
            flags = f"--weight-bits {bits} --activation-bits {bits} --optimizer sgd --lr 1e30"
            self.assert_refused(f"train {TABLE} {flags} --out {bits}", r"diverged.*layer \d")
            self.assertFalse((self.folder / f"{bits}/summary.json").exists())

    def test_a_terminal_gets_a_bar(self):
        ours, its = pty.openpty()
        with self.start(f"train {TABLE} --epochs 100000 --out a", stdout=its) as process:
            os.close(its)
            shown = b""
            while b" left" not in shown:
                shown += os.read(ours, 1000)
            process.kill()
        os.close(ours)
        self.assertRegex(shown.decode(), r"\[[#-]{30}\] +\d+% +\d+:\d\d left")


class Resume(CommandTest):
    LINE = f"train {TABLE} --model linear:16,bn,relu,dropout:0.1 --batch-size 4 --epochs 60"

    def stop(self, run, how, flags="", within=""):
        """Stops a run soon after it has saved a checkpoint, and returns its exit status."""
        checkpoint = self.folder / run / within / "checkpoint.safetensors"
        with self.start(f"{self.LINE} --weight-bits 3 --out {run} {flags}") as process:
            while not checkpoint.exists() and process.poll() is None:
                time.sleep(0.001)
            process.send_signal(signal.SIGSTOP)
            self.assert_refused(f"train --resume --out {run}", "another process")
            process.send_signal(how)
            process.send_signal(signal.SIGCONT)
            process.communicate()
        return process.returncode

    def test_a_stopped_or_killed_run_ends_with_the_same_bits(self):
        def log(run):
            lines = (self.folder / run / "metrics.jsonl").read_text().splitlines()
            return [json.loads(line) | {"seconds": 0} for line in lines]

        self.stepgrad(f"{self.LINE} --weight-bits 3 --out whole")
        self.assertEqual(self.stop("stopped", signal.SIGINT), 130)
        self.assertEqual(self.stop("killed", signal.SIGKILL, "--checkpoint-seconds 0"), -9)
        for run in ("stopped", "killed"):
            self.assertIn("resumed", self.stepgrad(f"train --resume --out {run}"))
            self.assertTrue(self.model(run) == self.model("whole"))
            self.assertEqual(log(run), log("whole"))

    def test_a_run_stays_until_the_one_that_overwrites_it_is_finished(self):
        def files(run):
            return {path.name: path.read_bytes() for path in (self.folder / run).glob("[!.]*")}

        self.stepgrad(f"{self.LINE} --weight-bits 3 --out whole")
        self.stepgrad(f"train {TABLE} --out a")
        before = files("a")
        self.stop("a", signal.SIGKILL, "--overwrite", within=".replacement")
        self.assertTrue(files("a") == before)
        self.assertIn("resumed", self.stepgrad("train --resume --out a"))
        self.assertTrue(self.model("a") == self.model("whole"))
        self.assertFalse((self.folder / "a/.replacement").exists())

        before = files("a")
        self.assert_refused(
            f"train {TABLE} --optimizer sgd --lr 1e30 --out a --overwrite", "diverged"
        )
        self.assertTrue(files("a") == before)
        self.assertFalse((self.folder / "a/.replacement").exists())

        # As a kill leaves it while the files are moved.
        shutil.copytree(self.folder / "whole", self.folder / "a/.replacement", dirs_exist_ok=True)
        (self.folder / "a/summary.json").unlink()
        (self.folder / "a/.replacement/model.safetensors").rename(
            self.folder / "a/model.safetensors"
        )
        self.assert_refused("eval a", "not finished")
        self.stepgrad("train --resume --out a")
        self.assertTrue(files("a") == files("whole"))

    def test_another_programs_folder_is_not_taken_for_a_run(self):
        (self.folder / "a").mkdir()
        (self.folder / "a/config.json").write_text('{"hidden_size": 8}')
        self.assert_refused(f"train {TABLE} --out a --overwrite", "no run's config.json")

    def test_a_sweep_does_not_mix_runs_on_different_data(self):
        self.stepgrad(f"sweep {TABLE} --bits 8 --out s")
        table = self.folder / "t.csv"
        table.write_text(table.read_text().replace("\n5", "\n6", 1))
        self.assert_refused(f"sweep {TABLE} --bits 8,4 --out s", "different data")

    def test_changed_options_in_the_folder_are_refused(self):
        self.stop("a", signal.SIGTERM)
        config = self.folder / "a/config.json"
        config.write_text(config.read_text().replace('"epochs": 60', '"epochs": 70'))
        self.assert_refused("train --resume --out a", 'config.json. has changed.*"epochs":60')

    def test_changed_data_is_refused(self):
        self.stop("a", signal.SIGTERM)
        table = self.folder / "t.csv"
        table.write_text(table.read_text().replace("\n5", "\n6", 1))
        self.assert_refused("train --resume --out a", "has changed")


class Files(CommandTest):
    def test_a_stored_run_keeps_opening(self):
        """With this file's table as t.csv, these commands made it. Four of its files are kept.

        stepgrad train --data t.csv --label kind --ignore price --model linear:4,relu \\
                       --weight-bits 4 --lr 0.05 --epochs 12 --out run_v1
        stepgrad predict run_v1 t.csv --out run_v1/predicted.csv
        """

        def check_predictions():
            found = csv.DictReader(self.stepgrad("predict a t.csv").splitlines())
            stored = csv.DictReader((STORED_RUN / "predicted.csv").read_text().splitlines())
            for now, then in zip(found, stored, strict=True):
                self.assertEqual(now["kind"], then["kind"])
                self.assertAlmostEqual(float(now["confidence"]), float(then["confidence"]), 3)

        shutil.copytree(STORED_RUN, self.folder / "a")
        check_predictions()
        self.assertIn(f"{self.summary('a')['accuracy']:.2f}%", self.stepgrad("inspect a"))
        for name in ("summary.json", "model.safetensors"):
            (self.folder / "a" / name).unlink()
        self.assertIn("resumed", self.stepgrad("train --resume --data t.csv --out a"))
        check_predictions()

    def test_a_changed_description_of_the_data_is_refused(self):
        model = (STORED_RUN / "model.safetensors").read_bytes()
        (self.folder / "m").write_bytes(model.replace(b"height", b"weight"))
        self.assert_refused("predict m t.csv", "checksum")

    def test_a_small_file_cannot_ask_for_a_huge_model(self):
        self.stepgrad(f"train {TABLE} --weight-bits 32 --activation-bits 32 --out a")
        size = int.from_bytes(self.model("a")[:8], "little")
        run = json.loads(json.loads(self.model("a")[8 : 8 + size])["__metadata__"]["stepgrad.run"])
        run["model"] = "linear:10000,linear:10000"
        header = json.dumps({"__metadata__": {"stepgrad.run": json.dumps(run)}}).encode()
        (self.folder / "m").write_bytes(len(header).to_bytes(8, "little") + header)
        self.assert_refused("inspect m", "cannot hold the model")

    def test_a_full_disk_leaves_what_was_there(self):
        def files():
            paths = self.folder.rglob("*")
            return {
                p: p.read_bytes() for p in paths if p.is_file() and ".replacement" not in p.parts
            }

        def fill_disk():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

        self.stepgrad(f"train {TABLE} --out a")
        for line in (
            "predict a t.csv --out p.csv",
            "export a --out m.c",
            "export a --out m.onnx",
            "export a --out m.dot",
            f"sweep {TABLE} --bits 8 --out s",
            f"train {TABLE} --out a --overwrite",
        ):
            self.stepgrad(line)
            before = files()
            errors = self.start(line, preexec_fn=fill_disk).communicate()[1]
            self.assertIn("cannot write", errors, line)
            self.assertTrue(files() == before, line)

    def test_hostile_names_stay_text(self):
        columns = ["\x1b[2J<img src=x>", '*/ #error "??/', "@SUM(1)"]
        labels = ["-2+3", "</svg><script>\x1b]0;x\x07", '\\"*/\n#error ??/\n\x9b']
        with (self.folder / "<i>.csv").open("w", newline="", encoding="utf-8") as file:
            rows = [[i % 3, i % 7, labels[i % 3]] for i in range(60)]
            csv.writer(file).writerows([columns, *rows])
        shown = self.stepgrad("train --data <i>.csv --label @SUM(1) --lr 0.01 --epochs 30 --out a")
        shown += self.stepgrad("inspect a") + self.finish("predict a t.csv")[2]
        ours, its = pty.openpty()
        self.start("predict a --probabilities", stdin=subprocess.PIPE, stdout=its).communicate(
            "1,1\n2,2"
        )
        shown += os.read(ours, 10000).decode().replace("\r\n", "\n")
        os.close(ours), os.close(its)
        self.assertIn("\\x1b[2J<img", shown)
        self.assertNotRegex(shown, "[\x00-\x09\x0b-\x1f\x7f-\x9f]|\n#error")

        tags, page = set(), HTMLParser()
        page.handle_starttag = lambda tag, attributes: tags.add(tag)
        page.feed((self.folder / "a/report.html").read_text(encoding="utf-8"))
        self.assertEqual(tags & {"svg", "i", "img", "script"}, {"svg"})

        table = list(csv.reader(io.StringIO(self.stepgrad("predict a", "0,0\n1,1\n2,2\n"))))
        self.assertEqual([row[0] for row in table], ["'@SUM(1)", "'-2+3", *labels[1:]])

        self.stepgrad("export a --out m.c")
        (self.folder / "main.c").write_text("""
            #include <stdio.h>
            #include "m.h"
            #include "m_scaling.h"
            int main(void) { for (int i = 0; i < 3; ++i) printf("%s|", m_labels[i]); }""")
        build = "cc -std=c99 -trigraphs -Wall -Werror main.c m.c -lm && ./a.out"
        in_c = subprocess.check_output(build, shell=True, cwd=self.folder).decode()
        self.assertCountEqual(in_c.split("|")[:-1], labels)


class Sweep(CommandTest):
    LINE = f"sweep {TABLE} --bits 32,w2a8 --methods learned,ternary,binary --seeds 0,1 --out s"

    def test_runs_only_what_is_unfinished(self):
        commands = self.stepgrad(f"{self.LINE} --print-commands").splitlines()
        self.assertEqual(len(commands), 6)
        subprocess.run(commands[-1], shell=True, check=True, capture_output=True)
        output = self.stepgrad(self.LINE)
        self.assertEqual(output.count("finished earlier"), 1)
        self.assertRegex(output, r"ternary +W2A8 +2 ")
        self.assertEqual(self.stepgrad(f"{self.LINE} --print-commands"), "")
        rows = list(csv.DictReader((self.folder / "s/sweep.csv").read_text().splitlines()))
        self.assertEqual(len(rows), 6)
        for row in rows:
            self.assertEqual(float(row["accuracy"]), self.summary("s/" + row["run"])["accuracy"])
        self.assertIn(
            "W2A8", "".join(ElementTree.parse(self.folder / "s/sweep.svg").getroot().itertext())
        )
        self.assert_refused(f"sweep {TABLE} --epochs 3 --out s", "--epochs is 3, but it was 12")


if __name__ == "__main__":
    unittest.main()
