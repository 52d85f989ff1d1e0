"""Kernels that are written in Rust, as functions on any DLPack tensors and as PyTorch's operators."""

import torch
from torch.autograd.function import FunctionCtx

from . import _kernels
from ._kernels import blend, embedding, linear, softmax, synchronize

__all__ = ["attention", "blend", "embedding", "linear", "softmax", "synchronize"]

_kernels.register_torch("tile_example")
_operators = torch.ops.tile_example


class _CausalAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: FunctionCtx, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        y = q.new_empty(*q.shape[:-1], v.shape[-1])
        logsumexp = q.new_empty(*q.shape[:-1], 1, dtype=torch.float32)
        _operators.causal_forward(q, k, v, y, logsumexp)
        ctx.save_for_backward(q, k, v, y, logsumexp)
        return y

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: FunctionCtx, dy: torch.Tensor) -> tuple[torch.Tensor, ...]:
        gradients = tuple(torch.empty_like(tensor) for tensor in ctx.saved_tensors[:3])
        _operators.causal_backward(*ctx.saved_tensors, dy, *gradients)
        return gradients


def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    """Causal attention of (batch, heads, tokens, size) tensors. Several heads of `q` may share one of `k` and `v`."""
    grouped = torch.unflatten(q, 1, (k.shape[1], -1))
    return _CausalAttention.apply(grouped, k.unsqueeze(2), v.unsqueeze(2)).flatten(1, 2)
