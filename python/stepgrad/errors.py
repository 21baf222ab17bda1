"""What stepgrad raises for an argument that it cannot take.

Each is the built-in exception of its name. Each is also a RuntimeError, because that is what
scripts written for PyTorch catch.
"""

import builtins


class ValueError(builtins.ValueError, RuntimeError):
    """A shape, option or value that the call cannot take."""


class IndexError(builtins.IndexError, RuntimeError):
    """An axis, index or label out of range."""


class TypeError(builtins.TypeError, RuntimeError):
    """A dtype or a kind of object that the call cannot take."""
