"""Checks that the sweep leaves out nothing public, and that our side runs all that it names."""

import re
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "bench"))

from sweep_cases import draw_cases  # noqa: E402
from sweep_shapes import write_pool  # noqa: E402
from workers import Worker  # noqa: E402

FOLDERS = "core/ops|nn/layers|nn/losses|nn/optim|quant/observers|quant/quantizers"
DECLARATIONS = [
    r"^(?:inline )?(?:const Tensor&|Tensor|std::vector<Tensor>|ValuesAndIndices) (\w+)\(",
    r"^(?:inline )?(?:const Tensor&|Tensor) operator(\S+?)\(",
    r"^inline constexpr \w+<.*> (\w+);",
    r"^(?:struct|class) (\w+) : (?:public )?(?:nn::)?[A-Z]",
    r"^using (\w+) = \w+<.*(?:\d|true|false)>;",
]
METHOD = r"^  (?:const Tensor&|Tensor) (\w+)\("
OPERATORS = dict(
    zip(
        ["+", "-", "*", "/", "+=", "-=", "*=", "/=", "==", "!=", "<", "<=", ">", ">="],
        "add sub mul div add_ sub_ mul_ div_ eq ne lt le gt ge".split(),  # noqa: SIM905
        strict=True,
    )
)
NOT_TIMED = re.compile(
    # Bases, and general forms, of what is timed under PyTorch's names.
    r"\w+Nd|Conv|BatchNorm|InstanceNorm|ChannelNorm|\w*PoolLayer|Observer|Optimizer|Quantizer"
    r"|convolution|pool|adaptive_pool|view|dynamic_fake_quantize"
    # These do no work on the elements of a tensor.
    r"|ModuleList|Sequential|Sizes|\w+LR|\w*Schedule\w*|tensor|scalar_tensor"
    r"|detach|grad|requires_grad_|flat_copy"
)


def public_names():
    umbrellas = "".join((ROOT / n / f"{n}.hpp").read_text() for n in ("core", "nn", "quant"))
    names = set(re.findall(METHOD, (ROOT / "core/tensor/tensor.hpp").read_text(), re.MULTILINE))
    for header in re.findall(rf"<stepgrad/((?:{FOLDERS})/\S+)>", umbrellas):
        for pattern in DECLARATIONS:
            names.update(re.findall(pattern, (ROOT / header).read_text(), re.MULTILINE))
    return {OPERATORS.get(name, name) for name in names if not NOT_TIMED.fullmatch(name)}


class Sweep(unittest.TestCase):
    def test_has_every_public_op_layer_observer_and_optimizer(self):
        public = public_names()
        self.assertLessEqual({"ge", "cumsum", "conv3d", "MaxPool1d", "AdamW", "narrow"}, public)
        swept = {case.name.split("/")[0] for case in draw_cases(0)}
        self.assertEqual(public - swept, set(), "add these to bench/sweep_cases.py")

    def test_runs_every_small_case(self):
        with tempfile.NamedTemporaryFile() as pool:
            write_pool(Path(pool.name), 0)
            with Worker([PROGRAM, pool.name, 1]) as ours:
                for case in (case for case in draw_cases(0) if case.kind == "small"):
                    answer = ours.ask(case.request() | {"seconds": 0})
                    self.assertGreater(answer["forward"], 0, case)


if __name__ == "__main__":
    PROGRAM = sys.argv.pop()
    unittest.main()
