"""A worker that times one of stepgrad's peers, as stepgrad-bench times stepgrad.

Imports wait until they are needed, so that a process holds one peer only.
"""

import logging
import os
import re
import sys
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

from workers import Json, median_seconds, serve

ENGINE, THREADS = sys.argv[1], int(sys.argv[2])


def recipe(mode: str) -> Any:
    if ENGINE == "brevitas":
        from peer_brevitas import BrevitasRecipe

        return BrevitasRecipe(mode)
    from peer_quantizers import Recipe

    return Recipe(mode, formulas=ENGINE == "formulas")


@lru_cache(maxsize=1)
def make_call(name: str, mode: str, batch: int) -> Callable[[], object]:
    if ENGINE == "jax":
        import peer_jax

        return peer_jax.training_step(name, mode)
    import peer_engines
    from peer_models import WORKLOADS

    if ENGINE == "pytorch":
        return peer_engines.pytorch_int8(WORKLOADS[name], batch)
    if ENGINE == "onnxruntime":
        return peer_engines.onnxruntime_int8(WORKLOADS[name], batch, THREADS)
    compiled = ENGINE in ("compile", "formulas")
    return peer_engines.training_step(WORKLOADS[name], recipe(mode), compiled)


def answer(request: Json) -> Json:
    name, mode = request["workload"], request.get("mode", "")
    if request["job"] == "time":
        call = make_call(name, mode, request.get("batch", 0))
        return {"seconds": median_seconds(request["seconds"], call)}
    if request["job"] == "peak memory":
        for _ in range(request["steps"]):
            make_call(name, mode, 0)()
        status = Path("/proc/self/status").read_text()
        return {"peak": 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])}
    import peer_engines
    from peer_models import WORKLOADS

    if request["job"] == "kept memory":
        return {"kept": peer_engines.bytes_kept(WORKLOADS[name], recipe(mode))}
    return peer_engines.operations(WORKLOADS[name])


def main() -> None:
    logging.disable(logging.WARNING)  # ONNX Runtime gives advice on every model.
    if ENGINE == "jax":  # It starts a thread for each core that it may use.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])
    else:
        import torch

        torch.set_flush_denormal(True)  # Before any thread starts, so that all inherit it.
        torch.set_num_threads(THREADS)
        torch.manual_seed(0)
    serve(answer)


if __name__ == "__main__":
    main()
