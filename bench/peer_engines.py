"""Each function sets up one way for a peer to do a job, and returns the call to be timed."""

import itertools
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from peer_models import Workload
from peer_quantizers import Recipe
from torch.ao.quantization import get_default_qconfig_mapping, quantize_fx

Call = Callable[[], object]
BATCH_COUNT = 16


def next_loss(workload: Workload, model: torch.nn.Module, compiled: bool) -> Callable[[], Any]:
    batches = itertools.cycle(
        [workload.random_batch(workload.batch_size) for _ in range(BATCH_COUNT)]
    )

    def loss(x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(model(x), labels)

    loss(*next(batches))  # Starts the quantizers, so that this is not compiled.
    forward = compile_afresh(loss) if compiled else loss
    return lambda: forward(*next(batches))


def compile_afresh(function: Any) -> Any:
    from torch._inductor import config

    # Its own test for SIMD fails with some builds of PyTorch, and it then writes scalar loops.
    config.cpp.vec_isa_ok = True
    torch.compiler.reset()  # After a few versions of one function, it would run them eagerly.
    return torch.compile(function, options={"cpp_wrapper": True})


def training_step(workload: Workload, recipe: Recipe, compiled: bool) -> Call:
    model = workload.make_model(recipe)
    loss = next_loss(workload, model, compiled)
    optimizer = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], fused=True)

    def step() -> None:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return step


def bytes_kept(workload: Workload, recipe: Recipe) -> int:
    """What the forward pass saves for the backward pass, other than parameters and the batch."""
    model = workload.make_model(recipe)
    batch = workload.random_batch(workload.batch_size)
    model(batch[0])
    saved: list[torch.Tensor] = []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        torch.nn.functional.cross_entropy(model(batch[0]), batch[1])
    sizes = {x.untyped_storage().data_ptr(): x.untyped_storage().nbytes() for x in saved}
    for x in (*model.parameters(), *model.buffers(), *batch):
        sizes.pop(x.untyped_storage().data_ptr(), None)
    return int(sum(sizes.values()))


def operations(workload: Workload) -> dict[str, int]:
    """In the convolutions and Linear layers, for one example. A multiply-add is two."""
    counts = {"forward": 0, "backward": 0}

    def count(layer: Any, inputs: Any, output: torch.Tensor) -> None:
        forward = 2 * output.numel() * layer.weight[0].numel()
        counts["forward"] += forward
        counts["backward"] += forward * (2 if inputs[0].requires_grad else 1)

    model = workload.make_model(Recipe("float"))
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear | torch.nn.Conv2d):
            layer.register_forward_hook(count)
    model(workload.random_batch(1)[0])
    return counts | {"batch": workload.batch_size}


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
    # After PyTorch, which may bring a newer C++ library than the one that this would load.
    import onnxruntime
    from onnxruntime import quantization as onnx_quantization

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
