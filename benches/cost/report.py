"""What the runs measured, as the Markdown tables of docs/benchmarks.md."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tenon import Usage


@dataclass(frozen=True, kw_only=True)
class Row:
    """One run, or one phase of a run. A time is None where it does not apply."""

    phase: str = ""
    pods: str
    times_bound: float
    nodes: int
    launches: int
    evictions: int
    outages: int
    first_claim_seconds: float | None = None
    all_running_seconds: float | None = None
    settled_seconds: float | None = None
    mean_wait_seconds: float | None = None
    usage: Usage
    notes: list[str] = field(default_factory=list)
    """What is rare enough to have no column."""
    faults: list[str] = field(default_factory=list)
    """Why the row's figures must not be used."""


Columns = dict[str, Callable[[Row], object]]

COST: Columns = {
    "Pods": lambda row: row.pods,
    "Times the bound": lambda row: _number(row.times_bound, decimals=3),
    "Nodes": lambda row: row.nodes,
    "Launches": lambda row: row.launches,
    "Evictions": lambda row: row.evictions,
    "Outages": lambda row: row.outages,
}
SPEED: Columns = {
    "First claim, s": lambda row: _number(row.first_claim_seconds, decimals=2),
    "All running, s": lambda row: _number(row.all_running_seconds, decimals=0),
    "Settled, s": lambda row: _number(row.settled_seconds, decimals=0),
    "Mean wait, s": lambda row: _number(row.mean_wait_seconds, decimals=1),
    "CPU, s": lambda row: _number(row.usage.cpu_seconds, decimals=1),
    "Peak MiB": lambda row: row.usage.peak_mib,
}


def markdown(results: dict[str, list[Row]]) -> str:
    rows = {f"`{name}`, {row.phase}" if row.phase else f"`{name}`": row for name in results for row in results[name]}
    remarks = [f"- {label}: {note}" for label, row in rows.items() for note in row.notes]
    remarks += [f"- **Failed:** {label}: {fault}" for label, row in rows.items() for fault in row.faults]
    return "\n\n".join(filter(None, [_table(COST, rows), _table(SPEED, rows), "\n".join(remarks)]))


def _table(columns: Columns, rows: dict[str, Row]) -> str:
    lines = [_line("Run", *columns), "|---" * (1 + len(columns)) + "|"]
    lines += [_line(label, *(cell(row) for cell in columns.values())) for label, row in rows.items()]
    return "\n".join(lines)


def _line(*cells: object) -> str:
    return "".join(f"| {cell} " if cell != "" else "| " for cell in cells) + "|"


def _number(value: float | None, decimals: int) -> str:
    return "" if value is None else f"{value:.{decimals}f}"
