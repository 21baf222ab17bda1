"""QAT scripts that were written for PyTorch run with only their imports changed."""

import re
from pathlib import Path

import pytest

SCRIPTS = sorted(Path(__file__).with_name("ports").glob("*.py"))
each_script = pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)


def load(script, library):
    source = re.sub(r"^import torch$", f"import {library} as torch", script.read_text(), flags=re.M)
    source = re.sub(r"^(import|from) torch\b(?! as)", rf"\1 {library}", source, flags=re.M)
    names = {"__name__": script.stem}
    exec(compile(source, script, "exec"), names)
    return names["make_model"]().double(), names["train"]


@each_script
def test_the_port_learns(script):
    model, train = load(script, "stepgrad")
    losses, accuracy = train(model)
    assert len(losses) == 20 and losses[-1] < 0.75 * losses[0] and accuracy > 0.9


@pytest.mark.peers
@each_script
def test_the_port_takes_the_same_20_steps_as_pytorch(script):
    import torch

    torch.manual_seed(0)
    (ours, train_ours), (theirs, train_theirs) = load(script, "stepgrad"), load(script, "torch")
    ours.load_state_dict({name: value.numpy() for name, value in theirs.state_dict().items()})
    (losses, accuracy), (expected_losses, expected) = train_ours(ours), train_theirs(theirs)
    assert losses == pytest.approx(expected_losses, rel=1e-6)
    assert accuracy == expected
