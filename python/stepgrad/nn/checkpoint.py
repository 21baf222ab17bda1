"""Stopping a training run, and going on to the same bits."""

from typing import Any

from .._C import training
from .._typing import Path

__all__ = ["Checkpoint"]


class Checkpoint:
    """`Checkpoint(model=model, optimizer=optimizer, loader=loader)`, in the C++ library's format.

    A part is a module, an optimizer, a schedule, a loader, a history, a generator or a tensor. This
    thread's default generator is always included.
    """

    def __init__(self, **parts: Any) -> None:
        self.parts = parts

    def _natives(self) -> dict[str, Any]:
        for name, part in self.parts.items():
            if getattr(part, "_is_written_in_python", False) and part.state:
                raise TypeError(
                    f"'{name}' has state in Python; use stepgrad.save on its state_dict"
                )
        return {name: getattr(part, "_native", part) for name, part in self.parts.items()}

    def _tell_optimizers(self, what: str) -> None:
        for part in self.parts.values():
            if hasattr(part, "param_groups"):
                getattr(part, what)()

    def save(self, path: Path) -> None:
        """Atomic: a crash leaves the previous file whole."""
        self._tell_optimizers("_push_settings")
        training.save_checkpoint(self._natives(), path)

    def load(self, path: Path) -> None:
        """Restores every part, or raises and changes none."""
        training.load_checkpoint(self._natives(), path)
        self._tell_optimizers("_pull_settings")
