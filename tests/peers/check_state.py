"""Checks that PyTorch loads a state that stepgrad saved, and computes the same outputs.

usage: check_state.py BUILD_DIRECTORY
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file, load_model
from state_model import StateModel


def main(program):
    model = StateModel().eval()
    with tempfile.TemporaryDirectory() as folder:
        state, example = Path(folder, "state.safetensors"), Path(folder, "example.safetensors")
        subprocess.run([program, state, example], check=True)
        load_model(model, state, strict=True)
        expected = load_file(example)
        torch.testing.assert_close(
            model(expected["tokens"]), expected["output"], rtol=1e-4, atol=1e-5
        )
    assert model.body[1].num_batches_tracked == 3
    print("PyTorch loads stepgrad's state and gives the same outputs")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1], "bin", "peer-write_state"))
