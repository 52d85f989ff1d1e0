"""Times the same encoder in PyTorch on a GPU, in f16. Its weights are random, which does not change its speed.

Usage: python peer.py 1x32 64x128
"""

import statistics
import sys
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

WIDTH, HEADS, LAYERS, VOCABULARY = 384, 12, 6, 30522


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.projections = nn.Linear(WIDTH, 3 * WIDTH)
        self.output = nn.Linear(WIDTH, WIDTH)
        self.expansion, self.contraction = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.attention_norm, self.output_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        q, k, v = self.projections(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        context = F.scaled_dot_product_attention(q, k, v, mask[:, None, None, :]).transpose(1, 2).flatten(2)
        x = self.attention_norm(x + self.output(context))
        result: Tensor = self.output_norm(x + self.contraction(F.gelu(self.expansion(x))))
        return result


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.positions = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(512, WIDTH)
        self.segments, self.norm = nn.Embedding(2, WIDTH), nn.LayerNorm(WIDTH)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        x = self.norm(self.words(tokens) + self.positions.weight[: tokens.shape[1]] + self.segments.weight[0])
        for layer in self.layers:
            x = layer(x, mask)
        return F.normalize((x * mask[:, :, None]).sum(1, dtype=torch.float32), dim=1)


def median_microseconds(run: Callable[[], object]) -> float:
    """From the first launch of a pass to the end of its last, as the example measures it."""
    for _ in range(5):
        run()
    torch.cuda.synchronize()
    times: list[float] = []
    while sum(times) < 0.5:
        start = time.perf_counter()
        run()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


@torch.inference_mode()
def report(name: str, model: Callable[[Tensor, Tensor], Tensor], batch: str) -> None:
    tokens = torch.randint(VOCABULARY, tuple(map(int, batch.split("x"))), device="cuda")
    mask = torch.ones_like(tokens, dtype=torch.bool)
    launched = median_microseconds(lambda: model(tokens, mask))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        model(tokens, mask)
    print(f"{batch} {name}: {launched:.0f} µs, or {median_microseconds(graph.replay):.0f} µs as a graph", flush=True)


def main() -> None:
    model = Encoder().half().cuda().eval()
    for batch in sys.argv[1:]:
        report("eager", model, batch)
    for batch in sys.argv[1:]:
        report("torch.compile", torch.compile(model, dynamic=False), batch)


if __name__ == "__main__":
    main()
