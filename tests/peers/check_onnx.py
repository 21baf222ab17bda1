"""Checks exported models with onnx.checker, and against ONNX Runtime, optimizer on and off."""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from safetensors import safe_open
from safetensors.numpy import load_file

LEVELS = {
    "on": ort.GraphOptimizationLevel.ORT_ENABLE_ALL,
    "off": ort.GraphOptimizationLevel.ORT_DISABLE_ALL,
}
BATCH_SIZES = (1, 2, 7)
NEAR_TIE = 0.01  # In steps. An int32 bias may move an output by 1/128.


def session(model, optimizer, optimized_path=""):
    options = ort.SessionOptions()
    options.graph_optimization_level = LEVELS[optimizer]
    options.optimized_model_filepath = str(optimized_path)
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def checked(path):
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    return model


def cut_into_layers(model, names):
    """Makes these codes outputs, and lets their readers take an input in their place."""
    cut = onnx.ModelProto()
    cut.CopyFrom(model)
    for node in cut.graph.node:
        node.input[:] = [f"given_{name}" if name in names else name for name in node.input]
    for name in names:
        for ports, port in ((cut.graph.input, f"given_{name}"), (cut.graph.output, name)):
            ports.append(onnx.helper.make_tensor_value_info(port, onnx.TensorProto.UINT8, None))
    return cut


def floored_steps(node, makers):
    """The input of the Floor that rounds to odd codes before this QuantizeLinear, if any."""
    for op in ("Add", "Mul", "Floor"):
        node = makers.get(node.input[0])
        if node is None or node.op_type != op:
            return None
    return node.input[0]


def near_whole(steps):
    return np.abs(steps - np.round(steps)) < NEAR_TIE


def tie_finder(cut):
    """A function from inputs to how far each code may be off: to its neighbour, near a tie."""
    nodes = [node for node in cut.graph.node if node.op_type == "QuantizeLinear"]
    makers = {node.output[0]: node for node in cut.graph.node}
    probe = onnx.ModelProto()
    probe.CopyFrom(cut)
    names = [f"steps_{node.output[0]}" for node in nodes]
    floored = [floored_steps(node, makers) for node in nodes]
    for node, name, steps in zip(nodes, names, floored, strict=True):
        op, inputs = ("Identity", [steps]) if steps else ("Div", node.input[:2])
        probe.graph.node.append(onnx.helper.make_node(op, inputs, [name]))
        probe.graph.output.append(onnx.ValueInfoProto(name=name))
    runtime = session(probe, "off")
    return lambda feed: {
        node.output[0]: 2 * near_whole(steps) if odd else near_whole(steps + 0.5)
        for node, odd, steps in zip(nodes, floored, runtime.run(names, feed), strict=False)
    }


def check_case(path, totals):
    """Given the right inputs, each layer gives the right codes, or the other one beside a tie.

    Where no layer was off, the graph as it was exported must give the integer model's output.
    """
    model = checked(path)
    with safe_open(path.with_suffix(".safetensors"), "numpy") as file:
        step = float(file.metadata()["step"])
    known = load_file(path.with_suffix(".safetensors"))
    outputs = [node.output[0] for node in model.graph.node]
    names = [name for name in outputs if name.startswith("codes_") and f"1/{name}" in known]
    cut = cut_into_layers(model, names)
    find_ties = tie_finder(cut)
    for optimizer in LEVELS:
        whole, layers = session(model, optimizer), session(cut, optimizer)
        for batch in BATCH_SIZES:
            where = f"optimizer {optimizer}, batch {batch}"
            feed = {"input": known[f"{batch}/input"]}
            given = {f"given_{name}": known[f"{batch}/{name}"] for name in names}
            output, *found = layers.run(None, feed | given)
            ties = find_ties(feed | given)
            exact = np.ones(batch, bool)
            for name, actual in zip(names, found, strict=True):
                assert actual.shape == given[f"given_{name}"].shape, f"{where}: {name}"
                error = np.abs(actual.astype(int) - given[f"given_{name}"])
                assert np.all(error <= ties.get(name, 0)), f"{where}: {name} is off away from ties"
                totals.update(codes=error.size, misses=int(error.sum()))
                exact &= ~error.reshape(batch if len(error) == batch else 1, -1).any(axis=1)
            expected = known[f"{batch}/output"]
            close = {"rtol": 0, "atol": step + 1e-4 * np.abs(expected).max(), "err_msg": where}
            np.testing.assert_allclose(output, expected, strict=True, **close)
            np.testing.assert_allclose(whole.run(None, feed)[0][exact], expected[exact], **close)
            totals.update(examples=batch, exact=int(exact.sum()))
            if path.stem == "ceil_mode_average":
                assert abs(output[0, 0, -1, -1] - 4) < 1e-3
            if path.stem == "sign_of_zero":
                assert exact.all(), where


def check_cases(program, folder, random_models):
    subprocess.run([program, "cases", folder, str(random_models)], check=True)
    paths = sorted(folder.glob("*.onnx"))
    totals, failures = Counter(), []
    for path in paths:
        try:
            check_case(path, totals)
        except Exception as error:
            failures.append(f"{path.stem}: {error}")
    if failures:
        sys.exit("\n".join(failures))
    assert totals["exact"] > 0.8 * totals["examples"], totals
    print(
        f"{len(paths)} models: {totals['misses']} of {totals['codes']} codes are one step off, "
        f"and {totals['exact']} of {totals['examples']} examples have none"
    )


def check_cnn(program, folder, data, bits, state):
    stem = folder / f"cnn{bits}"
    subprocess.run([program, "cnn", stem, data, str(bits), *([state] if state else [])], check=True)
    path = stem.with_suffix(".onnx")
    model, known = checked(path), load_file(stem.with_suffix(".safetensors"))
    expected = known["output"].argmax(axis=1)
    accuracy = np.mean(expected == known["label"])
    assert accuracy > 0.85, f"the model is only {accuracy:.2%} accurate"
    print(f"cnn at {bits} bits: {path.stat().st_size} bytes, {accuracy:.2%} accurate")
    for optimizer in LEVELS:
        runtime = session(model, optimizer, folder / "optimized.onnx")
        parts = np.array_split(known["input"], 100)
        logits = np.concatenate([runtime.run(None, {"input": part})[0] for part in parts])
        same = np.sum(logits.argmax(axis=1) == expected)
        print(f"  optimizer {optimizer}: the same class for {same} of {len(expected)} test images")
        assert same >= 0.999 * len(expected)
        if bits == 8 and optimizer == "on":
            ops = Counter(node.op_type for node in onnx.load(folder / "optimized.onnx").graph.node)
            assert (ops["QLinearConv"], ops["QGemm"]) == (2, 2), f"layers were not fused: {ops}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("--random-models", type=int, default=200)
    parser.add_argument("--bits", type=int, nargs="*", default=[8, 4], help="the cnn's widths")
    parser.add_argument("--state", help="a trained cnn of that width, in place of brief training")
    parser.add_argument("--data", default="/usr/share/datasets/fashion-mnist")
    options = parser.parse_args()
    program = options.build / "bin" / "peer-write_onnx"
    with tempfile.TemporaryDirectory() as folder:
        check_cases(program, Path(folder), options.random_models)
        for bits in options.bits:
            check_cnn(program, Path(folder), options.data, bits, options.state)


if __name__ == "__main__":
    main()
