"""Quantization: `prepare` a model, train or `calibrate` it, `convert` it, and export it."""

from .._C.quant import *
from .low_bit import *
from .normalization import *
from .observers import *
from .precision import *
from .preparation import *
from .quantizers import *
from .recipes import *
from .reporting import *
from .research import *
from .toolkit import *
