"""Times packing beside diffq, and observed fake quantization beside PyTorch, on a million values.

Run it with a Python that has torch and diffq.
"""

import argparse
import json
import os
import subprocess
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from diffq import bitpack, torch_pack
from torch.ao.quantization import FakeQuantize, FusedMovingAvgObsFakeQuantize
from workers import MALLOC_SETTINGS, median_seconds

COUNT = 1_000_000
Peers = dict[str, Callable[[], object]]


def peers_by_job() -> dict[str, Peers]:
    jobs: dict[str, Peers] = {}
    for bits in [2, 4, 8, 12]:
        values = torch.randint(
            0, 2**bits, (COUNT,), dtype=torch.uint8 if bits <= 8 else torch.int16
        )
        packers = {"torch_pack": torch_pack, "compiled": bitpack}
        jobs[f"pack {bits} bits"] = {
            name: partial(packer.pack, values, bits) for name, packer in packers.items()
        }
        jobs[f"unpack {bits} bits"] = {
            name: partial(packer.unpack, packer.pack(values, bits), COUNT)
            for name, packer in packers.items()
        }
    x = torch.randn(COUNT, requires_grad=True)
    jobs["fake quantize to codes"] = jobs["fake quantize to floats"] = {
        "FakeQuantize": partial(FakeQuantize(), x),
        "fused": partial(FusedMovingAvgObsFakeQuantize(), x),
    }
    return jobs


def main() -> None:
    program = Path(__file__).resolve().parent.parent / "build/bin/stepgrad-toolkit"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=0.3, help="of each measurement")
    parser.add_argument("--program", type=Path, default=program)
    args = parser.parse_args()
    if not MALLOC_SETTINGS.keys() <= os.environ.keys():
        os.execve(sys.executable, sys.orig_argv, MALLOC_SETTINGS | dict(os.environ))
    warnings.simplefilter("ignore")  # PyTorch calls its quantization deprecated.
    torch.set_num_threads(args.threads)

    command = [args.program, f"--threads={args.threads}", "speed", f"--seconds={args.seconds}"]
    ours = json.loads(subprocess.check_output(command))
    for job, peers in peers_by_job().items():
        times = {name: 1e3 * median_seconds(args.seconds, call) for name, call in peers.items()}
        details = (f"{name} {time:.3f} ({time / ours[job]:.1f}x)" for name, time in times.items())
        print(f"{job:24} {ours[job]:.3f} ms   {', '.join(details)}")


if __name__ == "__main__":
    main()
