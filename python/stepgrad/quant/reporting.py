"""The report: what each quantizer does to its tensor."""

import html
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .._C import quant_parts as native
from .._C.quant import History
from .._typing import Path
from ..nn.module import Module

__all__ = ["Report", "report", "write_report"]


@dataclass(frozen=True)
class Report:
    """One HTML page that needs no other file and runs no script. A notebook shows it inline."""

    html: str = field(repr=False)

    def save(self, path: Path) -> None:
        """Writes the page, atomically."""
        native.write_text(path, self.html)

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        style = "width: 100%; height: 720px; border: 0; resize: vertical"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


def report(
    model: Module,
    batches: Any,
    *,
    title: str = "Quantization report",
    facts: Mapping[str, object] | None = None,
    history: History | None = None,
    step_label: str = "step",
) -> Report:
    """Measures a prepared model on a few hundred examples, and changes nothing.

    `facts` go at the top of the page. A `history` adds the training curves.
    """
    listed = [(name, str(value)) for name, value in (facts or {}).items()]
    return Report(native.report_html(model, batches, title, listed, history, step_label))


def write_report(model: Module, batches: Any, path: Path, **options: Any) -> None:
    """The same as `report(...).save(path)`."""
    report(model, batches, **options).save(path)
