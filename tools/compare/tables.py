"""What a comparison finds, and how it is printed."""

from dataclasses import dataclass


@dataclass
class Table:
    """Times by row, and then by contestant. A row is a size in bytes, or a label."""

    title: str
    peers: list[str]
    ours: list[str]
    rows: dict[str, dict[str, float]]
    plot: str = ""  # Tables that share this name are drawn side by side.
    ranks: int = 0


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def size_name(size: int) -> str:
    unit, name = next(pair for pair in [(1 << 20, "MiB"), (1 << 10, "KiB"), (1, "B")] if size % pair[0] == 0)
    return f"{size // unit} {name}"


def show(table: Table) -> None:
    """Prints Markdown. Behind each of Yali's times is the fastest peer's time over it."""
    lines = [[table.title, *table.peers, *table.ours]]
    for label, times in table.rows.items():
        best = min(times[peer] for peer in table.peers)
        ours = [f"{figure(times[name])} ({figure(best / times[name])}x)" for name in table.ours]
        name = size_name(int(label)) if label.isdigit() else label
        lines.append([name, *(figure(times[peer]) for peer in table.peers), *ours])
    heading, *rows = ("| " + " | ".join(line) + " |" for line in lines)
    print("", heading, "|---" * len(lines[0]) + "|", *rows, sep="\n", flush=True)
