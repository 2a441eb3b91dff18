"""Swaps the LayerNorms and Llama RMSNorms of an fp32 PyTorch model for normkit's."""

import ctypes as c
import os
from typing import Any

import torch

library = c.CDLL(os.environ.get("NORMKIT_LIBRARY", "libnormkit_c.so"))
library.normkit_last_error.restype = c.c_char_p
LAYER, RMS = 0, 1


def struct(*groups: tuple[str, Any]) -> Any:
    fields = [(name, kind) for names, kind in groups for name in names.split()]
    return type("Struct", (c.Structure,), {"_fields_": fields})


# The structs of <normkit/c.h>.
Tensor = struct(("data", c.c_void_p), ("dtype rank", c.c_int), ("extents strides", c.c_int64 * 8))
HEAD = ("norm", c.c_int), ("epsilon", c.c_double)
AXES = ("first_axis last_axis", c.c_int), ("groups", c.c_int64), ("round one_plus clamp", c.c_int)
TAIL = ("ith nth", c.c_int), ("pool_run pool_context", c.c_void_p), ("wakes_quickly", c.c_int)
FUSIONS = ("add steps", c.c_void_p), ("step_count", c.c_size_t)
ADDENDS = ("accumulate", c.c_int), ("add_gradient dresidual", Tensor), ("alpha", c.c_double)
FORWARD = ("x weight bias y", Tensor), ("scales mean rstd", c.c_void_p)
BACKWARD = ("dy x weight dx dweight dbias", Tensor), ("mean rstd", c.c_void_p)
Forward = struct(*HEAD, *FORWARD, *AXES, *FUSIONS, *TAIL)
Backward = struct(*HEAD, *BACKWARD, *AXES, *ADDENDS, *TAIL)


def call(function: Any, args: Any, **tensors: torch.Tensor | None) -> None:
    for name, tensor in tensors.items():
        if tensor is not None:
            assert tensor.dtype == torch.float32 and tensor.is_cpu, f"{name} must be fp32 on a CPU"
            setattr(args, name, (tensor.data_ptr(), 0, tensor.dim(), tensor.shape, tensor.stride()))
    if function(c.byref(args)):
        raise ValueError(library.normkit_last_error().decode())


class Norm(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(ctx: Any, x: Any, weight: Any, bias: Any, norm: int, epsilon: float) -> Any:
        ctx.save_for_backward(x, weight, bias)
        ctx.settings, y = (norm, epsilon), torch.empty_like(x)
        call(library.normkit_forward, Forward(norm, epsilon), x=x, weight=weight, bias=bias, y=y)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Any) -> Any:
        x, weight, _ = saved = ctx.saved_tensors
        dx, dw, db = (None if tensor is None else torch.empty_like(tensor) for tensor in saved)
        args = Backward(*ctx.settings)
        call(library.normkit_backward, args, dy=dy, x=x, weight=weight, dx=dx, dweight=dw, dbias=db)
        return dx, dw, db, None, None


def swap_norms(model: torch.nn.Module) -> None:
    for module in model.modules():
        if isinstance(module, torch.nn.LayerNorm) and len(module.normalized_shape) == 1:
            module.forward = lambda x, m=module: Norm.apply(x, m.weight, m.bias, LAYER, m.eps)
        elif type(module).__name__ == "LlamaRMSNorm":
            eps = module.variance_epsilon
            module.forward = lambda x, m=module, eps=eps: Norm.apply(x, m.weight, None, RMS, eps)
