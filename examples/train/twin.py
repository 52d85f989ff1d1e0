"""The example's model in PyTorch, trained from the weights that `--weights` wrote, with the same options."""

import argparse
import math
import statistics
import time
from pathlib import Path

import torch
from torch.nn import functional


def shapes(options: argparse.Namespace) -> list[tuple[int, ...]]:
    """Those of the parameters, in the order in which the example makes them."""
    width = options.width
    norm: list[tuple[int, ...]] = [(width,), (width,)]
    block = [*norm, *norm, (3 * width, width), (width, width), (4 * width, width), (4 * width,), (width, 4 * width)]
    return [(options.vocabulary, width), (options.length, width), *block * options.layers, *norm]


def loss_of(weights: list[torch.Tensor], tokens: torch.Tensor, targets: torch.Tensor, heads: int) -> torch.Tensor:
    table, places = weights[:2]
    x = functional.embedding(tokens, table) + places
    for first in range(2, len(weights) - 2, 9):
        gain, offset, gain2, offset2, to_qkv, from_heads, up, bias, down = weights[first : first + 9]
        qkv = functional.linear(functional.layer_norm(x, gain.shape, gain, offset), to_qkv)
        q, k, v = qkv.unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + functional.linear(attended.transpose(1, 2).flatten(2), from_heads)
        z = functional.linear(functional.layer_norm(x, gain2.shape, gain2, offset2), up, bias)
        x = x + functional.linear(functional.gelu(z, approximate="tanh"), down)
    logits = functional.linear(functional.layer_norm(x, weights[-1].shape, weights[-2], weights[-1]), table)
    return functional.cross_entropy(logits.flatten(0, 1).float(), targets.flatten())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", nargs="?", type=Path, default=Path(__file__).parents[2] / "LICENSE-APACHE")
    parser.add_argument("--weights", type=Path, required=True)
    counts = {"layers": 2, "width": 32, "heads": 2, "vocabulary": 256, "batch": 4, "length": 24, "steps": 20}
    for name, default in counts.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--f32", action="store_true")
    parser.add_argument("--compile", action="store_true", help="runs the model under torch.compile")
    options = parser.parse_args()

    device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    flat = torch.frombuffer(bytearray(options.weights.read_bytes()), dtype=torch.float32).to(device)
    parts = flat.split([math.prod(shape) for shape in shapes(options)])
    masters = [part.view(shape).clone().requires_grad_() for part, shape in zip(parts, shapes(options), strict=True)]
    optimiser = torch.optim.AdamW(masters, lr=1e-3, betas=(0.9, 0.95), weight_decay=0.1, fused=True)
    element = torch.float32 if options.f32 else torch.bfloat16

    def forward(tokens: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return loss_of([master.to(element) for master in masters], tokens, targets, options.heads)

    model = torch.compile(forward) if options.compile else forward
    text = torch.tensor(list(options.text.read_bytes()), device=device)
    count, seconds = options.batch * options.length, []
    for step in range(options.steps):
        run = text[torch.arange(step * count, (step + 1) * count + 1, device=device) % len(text)]
        tokens, targets = (part.clone().view(options.batch, -1) for part in (run[:-1], run[1:]))
        began = time.perf_counter()
        loss = model(tokens, targets)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        value = loss.item()
        seconds.append(time.perf_counter() - began)
        print(f"step {step}: loss {value:.5f}")
    print(f"the median step took {1e3 * statistics.median(seconds):.3f} ms on {device}")


if __name__ == "__main__":
    main()
