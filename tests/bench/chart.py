"""Draws docs/performance.svg from the first table of results in docs/performance.md."""

import itertools
from pathlib import Path

from matplotlib import pyplot
from matplotlib.axes import Axes

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"
AHEAD, BEHIND = "#2a6fb0", "#d1603d"
TICKS = (1, 3, 10, 30, 100)

Row = dict[str, str]


def read_rows(page: Path) -> list[Row]:
    lines = itertools.dropwhile(lambda x: not x.startswith("| work"), page.read_text().splitlines())
    cells = [
        [cell.strip() for cell in line.strip("|").split("|")]
        for line in itertools.takewhile(bool, lines)
    ]
    return [dict(zip(cells[0], row, strict=True)) for row in cells[2:]]


def draw_panel(axes: Axes, rows: list[Row], most_rows: int) -> None:
    for place, row in enumerate(rows):
        ratio = float(row["ratio"])
        axes.barh(place, ratio - 1, left=1, color=AHEAD if ratio >= 1 else BEHIND)
        label = ", ".join(filter(None, [f"{row['ratio']}×", row["share"]]))
        axes.text(max(ratio, 1) * 1.1, place, label, va="center")
    axes.set(xscale="log", xlim=(0.7, 500), ylim=(most_rows, -1), title=rows[0]["hardware"])
    axes.set_yticks(range(len(rows)), [row["work"] for row in rows])
    axes.set_xticks(TICKS, [f"{tick}×" for tick in TICKS])
    axes.tick_params(which="both", length=0)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_frame_on(False)


def main() -> None:
    machines = [
        list(rows) for _, rows in itertools.groupby(read_rows(PAGE), lambda x: x["hardware"])
    ]
    # Text stays text, and the same table gives the same file.
    pyplot.rcParams.update({"font.size": 8, "svg.fonttype": "none", "svg.hashsalt": "devplug"})
    figure = pyplot.figure(figsize=(15, 6), layout="constrained")
    figure.suptitle(
        "Speed as a multiple of the best peer's, and as a share of the ceiling. "
        "On cpu, the peer's operators also allocate their outputs."
    )
    for index, rows in enumerate(machines):
        draw_panel(figure.add_subplot(1, len(machines), index + 1), rows, max(map(len, machines)))
    figure.savefig(PAGE.with_suffix(".svg"), metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
