"""Prints the host's time for a call of a tiny kernel, directly and as an operator."""

import timeit
from functools import partial

import torch
from tile_example import blend

device = "cuda" if torch.cuda.is_available() else "cpu"
x, average = torch.ones(64, device=device), torch.ones(64, device=device)
for name, function in [("directly", blend), ("as an operator", torch.ops.tile_example.blend.default)]:
    seconds = min(timeit.repeat(partial(function, x, 2, average), number=500, repeat=50)) / 500
    print(f"on {device}, {name}: {seconds * 1e6:.2f} µs")
