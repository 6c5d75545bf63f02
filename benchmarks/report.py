"""Tables and plots of a comparison. The first implementation is the one that is judged."""

from itertools import pairwise
from pathlib import Path
from statistics import geometric_mean

from suites import Case, format_size

Figures = dict[str, dict[Case, float]]  # By implementation.


def format_figure(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 99.95 else f"{figure:#.3g}"


def markdown(rows: list[list[str]]) -> str:
    rule = ["---", *["--:"] * (len(rows[0]) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], rule, *rows[1:]])


def lead_table(cases: list[Case], figures: Figures) -> str:
    """The lead is the best peer's figure divided by mprt's."""
    rows, leads = [["Case", *figures, "Lead"]], []
    for case in cases:
        own, *others = row = [column.get(case) for column in figures.values()]
        best = min(filter(None, row), default=None)
        cells = [format_figure(figure) if figure else "-" for figure in row]
        cells = [f"**{c}**" if f and f == best else c for f, c in zip(row, cells, strict=True)]
        lead = min(filter(None, others)) / own if own and any(others) else None
        rows.append([case.title, *cells, f"{lead:.2f}" if lead else "-"])
        leads += [lead] if lead else []
    if not leads:
        return markdown(rows)
    summary = f"Geometric mean lead {geometric_mean(leads):.2f}; least lead {min(leads):.2f}."
    return f"{markdown(rows)}\n\n{summary}"


def growth_table(cases: list[Case], figures: Figures) -> str:
    rows = [["Time at ten times the load, as a multiple", *figures]]
    for small, large in pairwise(cases):
        if small.name == large.name:
            pairs = [(column.get(small), column.get(large)) for column in figures.values()]
            rows.append([large.title, *[f"{b / a:.2f}" if a and b else "-" for a, b in pairs]])
    return markdown(rows)


def plot(figures: Figures, name: str, title: str, path: Path) -> None:
    """The latency of the "pingpong" cases, or the bandwidth of the "stream" ones."""
    import matplotlib  # Only plots need it.
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "mprt"})
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for index, (label, column) in enumerate(figures.items()):
        times = {case.number: time for case, time in column.items() if case.name == name}
        sizes = sorted(size for size in times if size > 0)
        values = [times[s] if name == "pingpong" else s / times[s] / 1000 for s in sizes]
        emphasis = {"color": "black", "linewidth": 2.4, "zorder": 3} if index == 0 else {}
        axes.plot(sizes, values, label=label, **emphasis)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(lambda size, _: format_size(int(size)))
    if name == "pingpong":
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.set(title=f"Ping-pong over {title}", ylabel="One way, µs (lower is better)")
    else:
        axes.set(title=f"Streams over {title}", ylabel="GB/s (higher is better)")
    axes.set_xlabel("Message size")
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=130, metadata={"Date": None})
