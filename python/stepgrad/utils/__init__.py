"""Helpers, where PyTorch keeps them."""

from . import data

__all__ = ["data"]
