"""What the tests of the runner share: ways to run a merge, to get in its way, and to see what it left."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from bench.cluster import relay
from bench.minio import Minio
from command import Graft


def relayed(binary: Path, *args: object, code: int = 0) -> Any:
    """Run a command whose tasks this process, a driver, carries to the cluster. Return what it printed."""
    lines: list[str] = []
    assert relay()(binary, [*map(str, args), "--relay", "--json"]).serve(lines.append) == code, lines
    return json.loads(lines[-1])


def rigged(graft: Graft, before_task: str) -> Path:
    """Return a stand-in for the binary that runs some shell commands at the start of each worker.

    They run in the test's folder, with the binary in $graft. The coordinator leaves its process id there.
    """
    script = graft.scratch / "rigged"
    script.write_text(
        f"#!/bin/sh\ngraft='{graft.binary}'\nfolder='{graft.scratch}'\n"
        f'if [ "$2" = task ]; then cd "$folder"\n{before_task}\nelse echo $$ > "$folder/coordinator"; fi\n'
        'exec "$graft" "$@"\n'
    )
    script.chmod(0o755)
    return script


# With one worker, the first task stages the source. The second, in that process or another, waits until its input ends.
STALL = """
{ mkdir first 2>/dev/null && head -n 1; read -r _ && touch stalled; cat >/dev/null; } | "$graft" "$@"
exit 1
"""


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def processes() -> list[bytes]:
    """Return the command lines of all tasks and coordinators. The cluster has process ids of its own."""
    lines = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            lines.append(file.read_bytes())
    return [line for line in lines if b"\0internal\0" in line]


def exchanged(minio: Minio, table: Path | str) -> list[object]:
    """Return what is in the table's exchange folder."""
    folder = f"{table}/_graft"
    return [*minio.sizes(folder)] if folder.startswith("s3://") else [*Path(folder).glob("*/*")]


def counts(result: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in result.items() if name != "seconds" and "bytes_" not in name}


def contents(table: Path | str) -> list[str]:
    """Return the rows with their versions, and the row ids of those that the table had at first."""
    # The environment of Paimon's tests has no Lance.
    import lance

    from checks import CREATED, UPDATED

    dataset = lance.dataset(table)
    dataset.validate()
    rows = dataset.to_table(columns=[*dataset.schema.names, CREATED, UPDATED, "_rowid"]).to_pylist()
    assert len({row["_rowid"] for row in rows}) == len(rows)
    return sorted(repr(row if row[CREATED] == 1 else row | {"_rowid": None}) for row in rows)
