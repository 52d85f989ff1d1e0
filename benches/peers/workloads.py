"""The PyTorch form of each workload, made from its name as `tests/support` makes the product's."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

Tensors = tuple[Tensor, ...]
Function = Callable[..., Tensor | Tensors]
BF16, F32, FP8 = torch.bfloat16, torch.float32, torch.float8_e4m3fn
HEAD = 128


@dataclass
class Workload:
    """`function` is timed eagerly, and through torch.compile if `compiles`; `libraries` are vendors' fused calls."""

    inputs: Callable[[], Tensors]
    function: Function
    compiles: bool = True
    libraries: dict[str, Function] = field(default_factory=dict)


def random(*shape: int, dtype: torch.dtype = BF16, scale: float = 1.0) -> Tensor:
    if dtype == torch.int8:
        return torch.randint(-127, 128, shape, device="cuda", dtype=dtype)
    return (torch.randn(*shape, device="cuda") * scale).to(dtype)


def gate(z: Tensor) -> Tensor:
    g, u = z.float().chunk(2, dim=-1)
    return F.silu(g) * u


def swiglu_fp8(x: Tensor, w: Tensor) -> Tensors:
    h = gate(F.linear(x, w)).unflatten(-1, (-1, HEAD))
    scale = h.abs().amax(-1, keepdim=True).clamp(min=1e-6) / 448
    return (h / scale).to(FP8), scale


def residual_rms(x: Tensor, w: Tensor, residual: Tensor, gain: Tensor) -> Tensors:
    h = F.linear(x, w).float() + residual
    return h.to(BF16), (h * gain).to(BF16), (h * h).sum(-1)


def qknorm_rope(x: Tensor, w: Tensor, gain: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    h = F.linear(x, w).float().unflatten(-1, (-1, HEAD))
    low, high = (h * torch.rsqrt((h * h).mean(-1, keepdim=True) + 1e-6) * gain).chunk(2, dim=-1)
    return torch.cat([low * cos - high * sin, high * cos + low * sin], -1).to(BF16)


def dgelu_dbias(dy: Tensor, w: Tensor, z: Tensor) -> Tensors:
    dz = torch.ops.aten.gelu_backward(F.linear(dy, w).float(), z.float(), approximate="tanh")
    return dz.to(BF16), dz.sum(0)


def sparse(operands: Callable[[], Tensors], finish: Callable[[Tensor], Tensor]) -> Workload:
    def inputs() -> Tensors:
        x, w = operands()
        groups = w.view(-1, 4)
        groups.scatter_(1, groups.abs().topk(2, largest=False).indices, 0)
        return x, torch._cslt_compress(w), w

    def cusparselt(row_major: bool) -> Function:
        algorithm: dict[str, int] = {}

        def call(x: Tensor, packed: Tensor, _: Tensor) -> Tensor:
            if not algorithm:
                best = torch._C._cusparselt.mm_search(packed, x.t(), None, None, None, row_major)
                algorithm.update(zip(("alg_id", "split_k", "split_k_mode"), best, strict=False))
            z = torch._cslt_sparse_mm(packed, x.t(), transpose_result=row_major, **algorithm)
            return finish(z if row_major else z.t())

        return call

    libraries = {"cusparselt": cusparselt(True), "cusparselt_column_major": cusparselt(False)}
    return Workload(inputs, lambda x, _, w: finish(F.linear(x, w)), False, libraries)


def compiled_gate() -> Callable[[Tensor], Tensor]:
    finish: Callable[[Tensor], Tensor] = torch.compile(lambda z: gate(z).to(BF16), dynamic=False)
    return finish


def moe_swiglu(experts: int, m: int, n: int, k: int) -> Workload:
    shares = torch.tensor([1 + 7 * expert % 5 for expert in range(experts)])
    ends, finish = (shares.cumsum(0) * (m // 8) // shares.sum() * 8).int().cuda(), compiled_gate()
    return Workload(
        lambda: (random(m, k), random(experts, n, k, scale=k**-0.5)),
        lambda x, w: finish(torch._grouped_mm(x, w.transpose(1, 2), ends)),
        compiles=False,
    )


def product(kind: str, m: int, n: int, k: int, dtype: torch.dtype, transposed: list[str]) -> Workload | None:
    def operands(dtype: torch.dtype = dtype) -> Tensors:
        pair = {"x": random(m, k, dtype=dtype), "w": random(n, k, dtype=dtype, scale=1 if dtype == FP8 else k**-0.5)}
        return tuple(t.t().contiguous().t() if f"{name}_transposed" in transposed else t for name, t in pair.items())

    def fused(function: Function, *shapes: tuple[int, ...], **libraries: Function) -> Workload:
        return Workload(lambda: (*operands(), *(random(*shape) for shape in shapes)), function, libraries=libraries)

    def with_f32(function: Function, dtype: torch.dtype, *shapes: tuple[int, ...], compiles: bool = True) -> Workload:
        return Workload(lambda: (*operands(dtype), *(random(*s, dtype=F32) for s in shapes)), function, compiles)

    match kind:
        case "gemm":
            # Compiling helps only where it can pad extents that cuBLAS is slow on.
            return Workload(operands, F.linear, compiles=n % 8 != 0 or k % 8 != 0)
        case "bias_gelu":
            return fused(
                lambda x, w, b: F.gelu(F.linear(x, w, b), approximate="tanh"),
                (n,),
                cublaslt=lambda x, w, b: torch._addmm_activation(b, x, w.t(), use_gelu=True),
            )
        case "swiglu":
            return fused(lambda x, w: gate(F.linear(x, w)).to(BF16))
        case "swiglu_fp8":
            return fused(swiglu_fp8)
        case "residual_rms":
            return fused(residual_rms, (m, n), (n,))
        case "residual_layernorm":
            return fused(
                lambda x, w, b, r, g, o: F.layer_norm(F.linear(x, w, b) + r, (n,), g, o), (n,), (m, n), (n,), (n,)
            )
        case "qknorm_rope":
            return with_f32(qknorm_rope, BF16, (HEAD,), (m, 1, HEAD // 2), (m, 1, HEAD // 2))
        case "dgelu_dbias":
            return fused(dgelu_dbias, (m, n))
        case "cross_entropy":
            return Workload(
                lambda: (*operands(), torch.randint(n, (m,), device="cuda")),
                lambda x, w, target: F.cross_entropy(F.linear(x, w).float(), target, reduction="none"),
            )
        case "nearest_centroid":
            return with_f32(lambda x, c, cc: (cc - 2 * F.linear(x, c).float()).argmin(-1), BF16, (n,))
        case "rbf":
            return with_f32(
                lambda x, y, xx, yy: torch.exp(-0.01 * (xx + yy - 2 * F.linear(x, y).float())).to(BF16),
                BF16,
                (m, 1),
                (n,),
            )
        case "sparse":
            return sparse(operands, lambda z: z)
        case "sparse_swiglu":
            return sparse(operands, compiled_gate())
        case "fp8_rowwise" | "fp8_rowwise_fast":
            fast = kind.endswith("_fast")
            return with_f32(
                lambda x, w, sx, sw: torch._scaled_mm(x, w.t(), sx, sw, out_dtype=BF16, use_fast_accum=fast),
                FP8,
                (m, 1),
                (1, n),
                compiles=False,
            )
        case "int8_dequant":
            return with_f32(lambda x, w, sx, sw: (torch._int_mm(x, w.t()) * sx * sw).to(BF16), torch.int8, (m, 1), (n,))
    return None


def attention(kind: str, batch: int, tokens: int, heads: int, key_heads: int, size: int) -> Workload | None:
    def on(backend: SDPBackend) -> Function:
        def call(*qkv: Tensor) -> Tensor:
            q, k, v = (tensor.transpose(1, 2) for tensor in qkv)
            with sdpa_kernel(backend):
                return F.scaled_dot_product_attention(q, k, v, is_causal=kind == "causal", enable_gqa=heads > key_heads)

        return call

    def inputs() -> Tensors:
        return tuple(random(batch, tokens, own, size) for own in (heads, key_heads, key_heads))

    libraries = {"cudnn": on(SDPBackend.CUDNN_ATTENTION)}
    return Workload(inputs, on(SDPBackend.FLASH_ATTENTION), False, libraries) if kind in ("full", "causal") else None


def named(name: str) -> Workload | None:
    """The workload with this name, if PyTorch has a form of it."""
    kind, *words = name.split()
    if "/" in words[0]:
        return attention(kind, *map(int, words[0].replace("/", "x").split("x"))) if len(words) == 1 else None
    experts = int(words.pop(0)[:-1]) if words[0].endswith("e") else 0
    shape = [int(extent) for extent in words.pop(0).split("x")]
    spelled = next((word for word in words if not word.endswith("_transposed")), "bfloat16")
    types = [getattr(torch, dtype) for dtype in spelled.split("+")]
    match kind, shape:
        case "transpose", _:
            return Workload(lambda: (random(*shape, dtype=types[0]),), lambda x: x.transpose(1, 2).contiguous())
        case "add", _:
            return Workload(lambda: tuple(random(*shape, dtype=t) for t in types), lambda a, b: (a + b).to(types[1]))
        case "rmsnorm", [m, n]:
            return Workload(lambda: (random(m, n), random(n)), lambda x, gain: F.rms_norm(x, (n,), gain, 1e-6))
        case "softmax", [m, n]:
            return Workload(lambda: (random(m, n),), lambda x: x.softmax(-1))
        case "moe_swiglu", [m, n, k]:
            return moe_swiglu(experts, m, n, k)
        case _, [m, n, k]:
            return product(kind, m, n, k, types[0], words)
    return None
