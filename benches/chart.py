"""Draws benchmarks.svg from benchmarks.csv, and rewrites the table in benchmarks.md from it.

The peer `tile` is this product with its default schedule. Other names that start with `tile` are ours too, and are
left out. Every other peer is a rival. A workload that has no rival is in the table but not in the chart.
"""

import argparse
import csv
import math
from collections import defaultdict
from dataclasses import dataclass
from html import escape
from pathlib import Path
from statistics import geometric_mean

TABLE_START, TABLE_END = "<!-- table start -->", "<!-- table end -->"
WIDTH, LINE, PLOT_LEFT, PLOT_RIGHT = 860, 18, 320, 690
# The chart has a background of its own, because an image cannot tell the colour of the page that shows it.
STYLE = """
text { font-family: system-ui, sans-serif; font-size: 12px; fill: #1f2328 }
.paper { fill: #fff } .grid { stroke: #d1d9e0 }
@media (prefers-color-scheme: dark) { text { fill: #e6edf3 } .paper { fill: #0d1117 } .grid { stroke: #3d444d } }
"""


@dataclass(frozen=True)
class Result:
    """One workload's times, in microseconds."""

    workload: str
    ours: float
    floor: float
    rival: tuple[float, str] | None

    @property
    def speed(self) -> float | None:
        """Our speed over the best rival's."""
        return self.rival[0] / self.ours if self.rival else None


Suites = dict[str, list[Result]]


def read(path: Path) -> Suites:
    """The results by suite, in the file's order."""
    rows: dict[tuple[str, str], dict[str, dict[str, str]]] = defaultdict(dict)
    with path.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            rows[row["suite"], row["workload"]][row["peer"]] = row
    suites: Suites = defaultdict(list)
    for (suite, workload), peers in rows.items():
        # The benchmark records no time for a wrong result, and leaving that out would flatter the means.
        if "tile" not in peers:
            raise SystemExit(f"{path} has no `tile` time for {workload}")
        rivals = [(float(row["microseconds"]), peer) for peer, row in peers.items() if not peer.startswith("tile")]
        ours, floor = (float(peers["tile"][column]) for column in ("microseconds", "floor_microseconds"))
        suites[suite].append(Result(workload, ours, floor, min(rivals, default=None)))
    return suites


def speeds(results: list[Result]) -> list[float]:
    """The speeds of those that have a rival."""
    return [result.speed for result in results if result.speed]


def table(suites: Suites) -> str:
    """A Markdown table, in which each suite's row has its geometric mean."""
    lines = ["| Workload | Ours, µs | Best peer, µs | Peer | Our speed | Floor, µs |", "|---|--:|--:|---|--:|--:|"]
    for suite, results in suites.items():
        mean = f"geometric mean | **{geometric_mean(known):.2f}×**" if (known := speeds(results)) else "|"
        lines.append(f"| **{suite}** | | | {mean} | |")
        for result in results:
            rival = f"{result.rival[0]:.1f} | {result.rival[1]} | {result.speed:.2f}×" if result.rival else "| |"
            lines.append(f"| {result.workload} | {result.ours:.1f} | {rival} | {result.floor:.1f} |")
    return "\n".join(lines)


def text(x: float, line: int, words: str, anchor: str = "start", weight: str = "normal") -> str:
    """Words on one line of the chart."""
    place = f'x="{x:.1f}" y="{line * LINE + 4}" text-anchor="{anchor}"'
    return f'<text {place} font-weight="{weight}">{escape(words)}</text>'


def chart(suites: Suites) -> str:
    """An SVG of bars that start at 1×, on a logarithmic axis."""
    every = [speed for results in suites.values() for speed in speeds(results)]
    if not every:
        raise SystemExit("no workload has a rival's time")
    low, high = math.log2(min(*every, 0.8)), math.log2(max(*every, 1.25))

    def across(speed: float) -> float:
        return PLOT_LEFT + (math.log2(speed) - low) / (high - low) * (PLOT_RIGHT - PLOT_LEFT)

    marks, line = [text(12, 1, "Our speed over the best peer's; longer to the right is better", weight="bold")], 1
    for suite, results in suites.items():
        if known := speeds(results):
            line += 2
            marks.append(text(12, line, f"{suite}: {geometric_mean(known):.2f}× as a geometric mean", weight="bold"))
        for result in results:
            if result.speed and result.rival:
                line += 1
                left, right = sorted([across(1), across(result.speed)])
                box = f'x="{left:.1f}" y="{line * LINE - 6}" width="{right - left:.1f}" height="12"'
                marks.append(text(24, line, result.workload))
                marks.append(f'<rect {box} fill="{"#2f81f7" if result.speed >= 1 else "#db6d28"}"/>')
                marks.append(text(right + 6, line, f"{result.speed:.2f}× {result.rival[1]}"))
    grid = []
    for tick in [2.0**power for power in range(math.ceil(low), math.floor(high) + 1)]:
        grid.append(f'<path class="grid" d="M{across(tick):.1f} {2.5 * LINE}V{(line + 0.5) * LINE}"/>')
        grid.extend(text(across(tick), at, f"{tick:g}×", "middle") for at in (2, line + 1))
    size = f'width="{WIDTH}" height="{(line + 2) * LINE}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {WIDTH} {(line + 2) * LINE}">'
    return "\n".join([head, f"<style>{STYLE}</style>", f'<rect class="paper" {size}/>', *grid, *marks, "</svg>\n"])


def main() -> None:
    """Writes both files, or neither if the input is faulty."""
    parser = argparse.ArgumentParser(description=__doc__)
    docs = Path(__file__).parent.parent / "docs"
    parser.add_argument("folder", nargs="?", type=Path, default=docs, help="where the files are; docs by default")
    folder: Path = parser.parse_args().folder
    suites, page = read(folder / "benchmarks.csv"), folder / "benchmarks.md"
    before, _, rest = page.read_text(encoding="utf-8").partition(TABLE_START)
    _, found, after = rest.partition(TABLE_END)
    if not found:
        raise SystemExit(f"{page} needs the lines {TABLE_START} and {TABLE_END}, in that order")
    (folder / "benchmarks.svg").write_text(chart(suites), encoding="utf-8")
    page.write_text(f"{before}{TABLE_START}\n\n{table(suites)}\n\n{TABLE_END}{after}", encoding="utf-8")


if __name__ == "__main__":
    main()
