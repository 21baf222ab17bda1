"""Layers and losses as functions."""

from .._C.core import log_softmax as log_softmax
from .._C.core import sigmoid as sigmoid
from .._C.core import softmax as softmax
from .._C.core import tanh as tanh
from .._C.functional import *
