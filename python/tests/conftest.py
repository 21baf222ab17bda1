import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import stepgrad
from stepgrad import nn


@pytest.fixture(autouse=True)
def seeded():
    stepgrad.manual_seed(0)


@pytest.fixture
def images():
    """Images whose class is the brighter half, with their labels."""
    x = np.random.default_rng(0).random((64, 1, 8, 8), dtype=np.float32)
    y = np.arange(64) % 2
    x[y == 0, :, :4] += 0.5
    x[y == 1, :, 4:] += 0.5
    return stepgrad.tensor(x), stepgrad.tensor(y)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU())
        self.conv = nn.Conv2d(4, 4, 3, padding="same")
        self.fc = nn.Linear(64, 2)

    def forward(self, x):
        x = self.stem(x)
        out = self.conv(x)
        out += x
        out = nn.functional.max_pool2d(out.relu_(), 2)
        return self.fc(out.view(out.size(0), -1))


@pytest.fixture
def model():
    return Residual()


@pytest.fixture
def train():
    def run(model, x, y, steps=20):
        """It leaves the model in evaluation mode."""
        optimizer = stepgrad.optim.Adam(model.train().parameters(), lr=0.01)
        for _ in range(steps):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
        return model.eval()

    return run


@pytest.fixture
def run_python(tmp_path):
    def run(code, *args):
        """What a script prints in a process of its own, which must end cleanly."""
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(code))
        paths = os.pathsep.join(os.path.abspath(path) for path in sys.path)
        result = subprocess.run(
            [sys.executable, script, *args],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": paths},
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    return run
