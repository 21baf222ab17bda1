"""Answers the questions that scripts ask about devices. stepgrad runs on the CPU only."""

from types import SimpleNamespace

# Scripts set these beside their seed. They change nothing.
backends = SimpleNamespace(
    cudnn=SimpleNamespace(enabled=False, benchmark=False, deterministic=True)
)


class device(str):
    """The CPU. Any other name is an error."""

    type = "cpu"

    def __new__(cls, name: str = "cpu") -> "device":
        if name != "cpu":
            raise ValueError(f"got the device {name!r}, but stepgrad runs on 'cpu' only")
        return super().__new__(cls, name)


def is_available() -> bool:
    """Always False."""
    return False


def manual_seed_all(seed: int) -> None:
    """Does nothing, as in PyTorch without a GPU."""


manual_seed = manual_seed_all
