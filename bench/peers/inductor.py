"""Has torch.compile build a job, and then calls its C++ kernels directly.

That leaves out its guards, its wrapper and its allocations. What remains is one Python call.
"""

import ctypes
import math
import os
import sys
from collections.abc import Callable
from typing import Any

os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", f"{sys.prefix}/inductor")
os.environ.setdefault("TORCHINDUCTOR_VEC_ISA_OK", "1")  # its own probe starts a second Python
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")

import torch
from torch._inductor.codecache import PyCodeCache
from torch.nn import functional

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
GROUPS = 32


def tensor_at(address: int, dtype: Any, *shape: int) -> Any:
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return torch.frombuffer(memory, dtype=dtype).view(shape)


def operator(op: str, epsilon: float, t: dict[str, Any]) -> list[Any]:
    """The job's outputs, with y or dx first."""
    x, weight, bias, width = t["x"], t["weight"], t["bias"], t["weight"].shape
    if op.startswith("group"):
        y = functional.group_norm(x, GROUPS, weight, bias, epsilon)
        return [functional.silu(y) if op.endswith("silu") else y]
    if op == "layer":
        return [functional.layer_norm(x, width, weight, bias, epsilon)]
    if op == "layer_backward":
        inputs = t["other"], x, width, t["mean"], t["rstd"], weight, bias
        return list(torch.ops.aten.native_layer_norm_backward(*inputs, [True] * 3))
    if op == "rms_backward":
        backward = torch.ops.aten._fused_rms_norm_backward
        return list(backward(t["other"], x, width, t["rstd"], weight, [True] * 2))
    if op == "add_rms":
        total = x + t["other"]
        return [functional.rms_norm(total, width, weight, epsilon), total]
    if op == "llama":
        return [functional.rms_norm(x, width, None, epsilon) * weight]
    return [functional.rms_norm(x, width, 1 + weight if op == "gemma" else weight, epsilon)]


class Kernels:
    def __init__(
        self,
        op: str,
        dtype: str,
        shape: list[int],
        threads: int,
        epsilon: float,
        at: dict[str, int],
    ) -> None:
        rows, width, inner = shape

        def like_x(name: str) -> Any:
            if "nhwc" in op:
                return tensor_at(at[name], DTYPES[dtype], rows, inner, 1, width).permute(0, 3, 1, 2)
            return tensor_at(at[name], DTYPES[dtype], rows, width, *[inner, 1] * ("nchw" in op))

        tensors = {"x": like_x("x")}
        if op.endswith("backward") or op == "add_rms":
            tensors["other"] = like_x("other")
        tensors |= {name: tensor_at(at[name], DTYPES[dtype], width) for name in ("weight", "bias")}
        tensors |= {name: tensor_at(at[name], torch.float32, rows, 1) for name in ("mean", "rstd")}
        self.out = like_x("out")

        torch.set_num_threads(threads)
        torch._dynamo.reset()
        PyCodeCache.cache_clear()
        compiled = torch.compile(operator, dynamic=False, fullgraph=True)
        compiled(op, epsilon, tensors)
        self.calls: list[tuple[Callable[..., None], tuple[Any, ...]]] = []
        for module in PyCodeCache.modules:
            for name, kernel in list(vars(module).items()):
                if name.startswith("cpp_"):
                    setattr(module, name, lambda *args, k=kernel: self.calls.append((k, args)))
        # This run only records, so the result is right only if the replay does all the work.
        self.result = compiled(op, epsilon, tensors)[0].fill_(math.nan)

    def __call__(self) -> None:
        for kernel, arguments in self.calls:
            kernel(*arguments)

    def fetch(self) -> None:
        self.out.copy_(self.result)
