"""Times PyTorch on the workloads of a CSV that the GPU benchmark wrote, by the same method.

The peers are `eager` (cuBLAS and ATen), `compile` (torch.compile), `autotune` (torch.compile with max-autotune), and
vendors' fused calls. The benchmark reads the result with `--peers`.
"""

import argparse
import csv
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import torch
import torch._inductor.config

from workloads import Function, Tensors, Workload, named

ROTATED_BYTES = 200_000_000
MAX_INPUT_SETS = 64
BURST_MICROSECONDS = 2000
SHORTEST_CALL_MICROSECONDS = 2
PAUSE_SECONDS = 0.03
REPLAYS = 7
MODES = {"compile": "default", "autotune": "max-autotune-no-cudagraphs"}


def microseconds(function: Function, calls: list[Tensors]) -> float:
    """The median time of one call, in replays of a graph of them all."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        # They are kept so that each call writes memory of its own.
        outputs = [function(*inputs) for inputs in calls]
    times: list[float] = []
    for _ in range(REPLAYS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        time.sleep(PAUSE_SECONDS)
        graph.replay()  # Hides the launch of the timed one.
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(1e3 * start.elapsed_time(end) / len(outputs))
    return statistics.median(times)


def measure(workload: Workload, floor: float, modes: list[str]) -> Iterator[tuple[str, float, float]]:
    """Each peer's name, its microseconds for a call, and the seconds of its first."""
    torch.manual_seed(0)
    sets = [workload.inputs()]
    count = min(MAX_INPUT_SETS, 1 + ROTATED_BYTES // sum(tensor.nbytes for tensor in sets[0]))
    sets += [workload.inputs() for _ in range(count - 1)]
    calls = sets * max(1, int(BURST_MICROSECONDS / max(floor, SHORTEST_CALL_MICROSECONDS) / count))

    peers = {"eager": workload.function} | workload.libraries
    if workload.compiles:
        peers |= {mode: torch.compile(workload.function, mode=MODES[mode], dynamic=False) for mode in modes}
    for peer, function in peers.items():
        torch._dynamo.reset()
        began = time.perf_counter()
        function(*sets[0])
        torch.cuda.synchronize()
        first_call = time.perf_counter() - began
        yield peer, microseconds(function, calls), first_call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", type=Path, help="a CSV from the benchmark's --csv")
    parser.add_argument("output", type=Path, help="where to write the peers' times")
    parser.add_argument("--filter", default="", help="only the workloads whose suite or name has this in it")
    parser.add_argument("--modes", nargs="*", choices=list(MODES), default=list(MODES), help="of torch.compile")
    options = parser.parse_args()

    with options.workloads.open(newline="") as file:
        rows = {row["workload"]: row for row in csv.DictReader(file)}
    torch._inductor.config.triton.enable_persistent_tma_matmul = True
    print(torch.cuda.get_device_name(), torch.__version__)
    with options.output.open("w", newline="") as file, torch.no_grad():
        writer = csv.DictWriter(file, ["suite", "workload", "peer", "microseconds", "floor_microseconds"])
        writer.writeheader()
        for name, row in rows.items():
            if options.filter not in f"{row['suite']} {name}" or (workload := named(name)) is None:
                continue
            for peer, call, first_call in measure(workload, float(row["floor_microseconds"]), options.modes):
                print(f"{name:40} {peer:24} {call:8.2f} µs, first call {first_call:.2f} s", flush=True)
                writer.writerow(row | {"peer": peer, "microseconds": f"{call:.2f}"})
                file.flush()
            torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
