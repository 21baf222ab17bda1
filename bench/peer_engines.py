"""Each function sets up one way for a peer to do a job, and returns the call to be timed."""

import itertools
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace

# PyTorch first: it may bring a newer C++ library than the one that ONNX Runtime would load.
import torch

# isort: split
import onnxruntime
from onnxruntime import quantization as onnx_quantization
from peer_models import Workload
from peer_quantizers import Recipe
from torch.ao.quantization import get_default_qconfig_mapping, quantize_fx

Call = Callable[[], object]
BATCH_COUNT = 16


def training_step(workload: Workload, recipe: Recipe, compiled: bool) -> Call:
    model = workload.make_model(recipe)
    batches = itertools.cycle(
        [workload.random_batch(workload.batch_size) for _ in range(BATCH_COUNT)]
    )

    def loss(x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(model(x), labels)

    loss(*next(batches))  # Starts the quantizers, so that this is not compiled.
    forward = torch.compile(loss, options={"cpp_wrapper": True}) if compiled else loss
    optimizer = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], fused=True)

    def step() -> None:
        optimizer.zero_grad()
        forward(*next(batches)).backward()
        optimizer.step()

    return step


def float_model(workload: Workload) -> torch.nn.Module:
    model = workload.make_model(Recipe("float"))
    # Gives each batch norm statistics of its own. ONNX export merges equal biases, and ONNX Runtime
    # then leaves their convolutions in float.
    model(workload.random_batch(workload.batch_size)[0])
    return model.eval()


def pytorch_int8(workload: Workload, batch_size: int) -> Call:
    torch.set_grad_enabled(False)
    torch.backends.quantized.engine = "x86"
    model = float_model(workload)
    x, _ = workload.random_batch(batch_size)
    observed = quantize_fx.prepare_fx(model, get_default_qconfig_mapping("x86"), (x,))
    observed(x)
    frozen = torch.jit.freeze(torch.jit.trace(quantize_fx.convert_fx(observed), x))
    return partial(frozen, x)


def onnxruntime_int8(workload: Workload, batch_size: int, threads: int) -> Call:
    model = float_model(workload)
    x = workload.random_batch(batch_size)[0].contiguous()
    feed = {"x": x.numpy()}
    calibration = SimpleNamespace(get_next=partial(next, iter([feed]), None))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    with tempfile.TemporaryDirectory() as folder:
        in_float, in_int8 = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        torch.onnx.export(model, (x,), in_float, input_names=["x"], dynamo=False)
        onnx_quantization.quantize_static(
            in_float,
            in_int8,
            calibration,
            per_channel=True,
            activation_type=onnx_quantization.QuantType.QUInt8,
            weight_type=onnx_quantization.QuantType.QInt8,
        )
        session = onnxruntime.InferenceSession(in_int8, options, ["CPUExecutionProvider"])
    return partial(session.run, None, feed)
