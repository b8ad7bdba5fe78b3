"""Draw every saved speed ratio against a peer, on a log axis."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from benchmarks import results

_STYLES = (
    ("#0072b2", "o"), ("#d55e00", "s"), ("#009e73", "^"), ("#cc79a7", "D"), ("#555555", "P"),
    ("#e69f00", "v"),
)  # fmt: skip


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, default="docs/images/performance.png", help="the image"
    )


def draw(options: Namespace) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import FuncFormatter, NullFormatter

    ratios = [f for table in results.load(options.results) for f in table.figures if f.peer]
    if not ratios:
        options.error(f"{options.results} holds no comparison with a peer. Run a suite first.")
    works = list(dict.fromkeys(ratio.label.split(",")[0] for ratio in ratios))
    ratios.sort(key=lambda ratio: works.index(ratio.label.split(",")[0]))
    labels = list(dict.fromkeys(ratio.label for ratio in ratios))

    page = Figure(figsize=(9, 1.5 + 0.22 * len(labels)), layout="constrained")
    axes = page.add_subplot(xscale="log")
    for number, peer in enumerate(dict.fromkeys(ratio.peer for ratio in ratios)):
        colour, marker = _STYLES[number % len(_STYLES)]
        points = [(r.value, labels.index(r.label)) for r in ratios if r.peer == peer]
        axes.scatter(*zip(*points, strict=True), c=colour, marker=marker, label=peer, zorder=3)
    values = [1, *(ratio.value for ratio in ratios)]
    low, high = min(values) / 2, max(values) * 2
    axes.axvspan(low, 1, color="#f6e3df", label="the peer is faster", zorder=0)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xlim=(low, high), ylim=(len(labels) - 0.4, -0.6))
    axes.set_xlabel("Speed of neardex against the peer")
    axes.set_yticks(range(len(labels)), labels, fontsize=9)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}x"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(color="#dddddd", linewidth=0.5)
    axes.spines[["top", "right"]].set_visible(False)
    page.legend(loc="outside upper center", ncols=3, frameon=False)
    options.output.parent.mkdir(parents=True, exist_ok=True)
    page.savefig(options.output, dpi=130)
    print(f"Wrote {options.output}.")
