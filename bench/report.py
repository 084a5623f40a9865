"""Results as a Markdown table and as JSON."""

import json
import statistics
from dataclasses import asdict
from pathlib import Path

from .compare import Comparison, median

_HEADER = [
    "Workload",
    *("graft s", "{} s", "Speed-up"),
    *("graft peak MB", "{} peak MB", "Memory ratio"),
    *("graft MB written", "{} MB written", "Bytes ratio"),
    "{}'s settings",
]


def markdown(comparisons: list[Comparison], rival: str = "Lance") -> str:
    rows, ratios = [[title.format(rival) for title in _HEADER], ["---", *["---:"] * 9, "---"]], []
    for comparison in comparisons:
        graft, peer = median(comparison.graft), median(comparison.peer)
        speed = peer.seconds / graft.seconds
        memory = graft.peak_bytes / peer.peak_bytes
        written = graft.bytes_written / peer.bytes_written if peer.bytes_written else 1  # a scan writes nothing
        ratios.append((speed, memory, written))
        rows.append(
            [
                comparison.name,
                *(f"{graft.seconds:.3f}", f"{peer.seconds:.3f}", f"{speed:.2f}"),
                *(f"{graft.peak_bytes / 1e6:.0f}", f"{peer.peak_bytes / 1e6:.0f}", f"{memory:.2f}"),
                *(f"{graft.bytes_written / 1e6:.2f}", f"{peer.bytes_written / 1e6:.2f}", f"{written:.2f}"),
                comparison.peer_settings,
            ]
        )
    means = [statistics.geometric_mean(column) for column in zip(*ratios, strict=True)]
    rows.append(["Geometric mean", *(cell for mean in means for cell in ("", "", f"{mean:.2f}")), ""])
    note = (
        f"Speed-up is {rival}'s time over graft's. The other ratios are graft's figure over {rival}'s.\n"
        f"Peak memory is that of the whole process, so {rival}'s includes Python and its imports."
    )
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + "\n" + note


def save(path: Path, conditions: dict[str, object], comparisons: list[Comparison]) -> None:
    """Write every sample, and the conditions under which it was taken."""
    results = [asdict(comparison) for comparison in comparisons]
    path.write_text(json.dumps(conditions | {"results": results}, indent=2) + "\n")
