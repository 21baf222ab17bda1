"""Modules, layers and losses, with PyTorch's names, arguments and state dicts."""

from .._C.core import Parameter as Parameter
from .._C.nn import freeze_batch_norm as freeze_batch_norm
from .._C.nn import load as load
from .._C.nn import save as save
from . import functional as functional
from . import init as init
from . import parameter as parameter
from . import utils as utils
from .activations import *
from .checkpoint import *
from .containers import *
from .layers import *
from .losses import *
from .module import *
from .normalization import *
from .pooling import *
