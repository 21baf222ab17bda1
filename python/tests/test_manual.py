"""The manual's code, the examples and the stubs."""

import ast
import inspect
import pkgutil
import re
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
import stepgrad

ROOT = Path(__file__).parents[2]
PUBLIC = [
    stepgrad,
    stepgrad.Tensor,
    stepgrad.autograd,
    stepgrad.nn,
    stepgrad.nn.Module,
    stepgrad.nn.functional,
    stepgrad.nn.init,
    stepgrad.optim,
    stepgrad.optim.lr_scheduler,
    stepgrad.quant,
]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```python\n" in page.read_text()],
    ids=lambda page: page.name,
)
def test_the_code_on_a_page_runs(page, run_python):
    text = page.read_text()
    blocks = re.findall(r"^```python\n(.*?)^```", text, flags=re.M | re.S)
    assert len(blocks) == text.count("```python\n")
    run_python("\n".join(blocks))


def migration_column(section, column):
    text = (ROOT / "docs/migration.md").read_text().split(f"\n## {section}\n")[1].split("\n## ")[0]
    rows = [line.split("|") for line in text.splitlines() if line.startswith("| `")]
    return " ".join(row[column] for row in rows)


@pytest.mark.parametrize("section", ["PyTorch", "Brevitas", "diffq"])
def test_our_names_in_the_migration_tables_exist(section):
    names = re.findall(r"\b(?:nn|quant)\.\w+", migration_column(section, 3))
    assert names
    for name in names:
        pkgutil.resolve_name(f"stepgrad:{name}")


@pytest.mark.peers
@pytest.mark.parametrize(
    ("section", "packages"),
    [
        ("PyTorch", ["torch.ao.quantization", "torch"]),
        ("Brevitas", ["brevitas"]),
        ("diffq", ["diffq"]),
    ],
)
def test_their_names_in_the_migration_tables_exist(section, packages):
    def exists(name):
        try:
            return pkgutil.resolve_name(name) is not None
        except AttributeError:
            return False

    pytest.importorskip(packages[0])
    names = re.findall(r"`([\w.]+)`", migration_column(section, 1))
    assert names
    assert [name for name in names if not any(exists(f"{p}.{name}") for p in packages)] == []


def test_the_sweep_draws_its_plot(run_python, tmp_path):
    output = run_python((ROOT / "python/examples/sweep.py").read_text(), "--seeds=1", "--epochs=15")
    assert float(re.search(r"learned +8 +\d+ +([\d.]+)", output)[1]) > 90
    assert "learned" in "".join(ET.parse(tmp_path / "sweep.svg").getroot().itertext())


@pytest.mark.peers
def test_resnet18_matches_pytorch_and_converts(run_python, monkeypatch):
    monkeypatch.setenv("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    monkeypatch.setenv("HF_HUB_VERBOSITY", "error")
    output = run_python((ROOT / "python/examples/resnet18.py").read_text())

    def figure(label):
        return float(re.search(rf"{label}: ([\d.e+-]+)", output)[1])

    assert figure("from PyTorch's") < 1e-3
    assert figure("differ from the prepared model's") == 0
    assert figure("among the float model's top 5") > 90
    assert re.search(r"chelsea +float +28[1-5] +int8 +28[1-5]", output)  # ImageNet's cats.


@pytest.mark.parametrize("scope", PUBLIC, ids=lambda scope: scope.__name__)
def test_public_functions_and_classes_have_docstrings(scope):
    def is_documented(value):
        if hasattr(value, "__nb_signature__"):
            return all(text for _, text, *_ in value.__nb_signature__)
        return bool(inspect.getdoc(value))

    public = {name: value for name, value in vars(scope).items() if not name.startswith("_")}
    ours = {name: x for name, x in public.items() if "stepgrad" in getattr(x, "__module__", "")}
    assert [name for name, x in ours.items() if callable(x) and not is_documented(x)] == []


def test_the_package_has_a_stub_for_each_native_name():
    package = Path(stepgrad.__file__).parent
    assert (package / "py.typed").exists()
    for part in ("core", "functional", "quant"):
        stub = ast.parse((package / "_C" / f"{part}.pyi").read_text())
        names = {getattr(node, "name", None) for node in stub.body}
        native = vars(getattr(stepgrad._C, part)).items()
        assert {name for name, value in native if callable(value)} <= names
