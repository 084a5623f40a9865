"""The Python package on one machine, and its wheel."""

import dataclasses
import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import duckdb
import lance
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pydantic
import pytest

from checks import assert_same, files, numbered, ordered, upserted

REPOSITORY = Path(__file__).parent.parent
OLD, NEW = numbered(range(10)), numbered(range(8, 13), 1)


@pytest.fixture
def table(path):
    lance.write_dataset(OLD, path)
    return path


def read(table):
    return ordered(lance.dataset(table).to_table())


class Row(pydantic.BaseModel):
    k: int
    v: str
    w: int


SOURCES = {
    "table": lambda graft: NEW,
    "batch": lambda graft: NEW.to_batches()[0],
    "reader": lambda graft: NEW.to_reader(2),
    "pandas": lambda graft: NEW.to_pandas(),
    "shuffled_pandas": lambda graft: NEW.to_pandas().iloc[[3, 0, 4, 1, 2]],
    "polars": lambda graft: pl.from_arrow(NEW),
    "duckdb": lambda graft: duckdb.from_arrow(NEW),
    "lazy_polars": lambda graft: pl.from_arrow(NEW).lazy().filter(pl.col("k") > 0),
    "dataset": lambda graft: pyarrow.dataset.dataset(graft.parquet(NEW)),
    "scanner": lambda graft: pyarrow.dataset.dataset(graft.parquet(NEW)).scanner(),
    "lance": lambda graft: lance.write_dataset(NEW, graft.scratch / "source.lance"),
    "batches": lambda graft: iter(NEW.to_batches(2)),
    "dicts": lambda graft: NEW.to_pylist(),
    "models": lambda graft: [Row(**row) for row in NEW.to_pylist()],
    "mixed": lambda graft: iter([NEW[:0], NEW[:1].to_pandas(), NEW[1:3].to_pylist(), pl.from_arrow(NEW[3:])]),
    "path": lambda graft: graft.parquet(NEW),
    "paths": lambda graft: [str(graft.parquet(NEW[:2])), graft.arrow(NEW[2:])],
}


@pytest.mark.parametrize("kind", SOURCES)
def test_sources(lakegraft, graft, table, kind):
    result = lakegraft.merge(table, SOURCES[kind](graft), on="k")
    assert (result.read_version, result.version, result.num_updated, result.num_inserted) == (1, 2, 2, 3)
    assert_same(read(table), upserted(OLD, NEW))


@pytest.mark.parametrize("convert", [pa.table, pl.from_arrow])
@pytest.mark.parametrize("nested", [False, True])
def test_batch_that_is_sent_in_slices(lakegraft, path, convert, nested):
    rows = numbered(range(30_000))
    texts = [None if k % 7 == 0 else f"{k:0400}" for k in range(30_000)]
    rows = rows.append_column("text", pa.array([[text] for text in texts] if nested else texts))
    lance.write_dataset(rows[:1], path)
    lakegraft.merge(path, convert(rows), on="k")
    assert_same(read(path), rows)


def test_result_has_the_names_of_the_json(lakegraft, graft, table):
    printed = graft.merge(table, NEW, "--explain")
    result = lakegraft.merge(table, NEW, on="k", explain=True)
    assert dataclasses.asdict(result).keys() == printed.keys() | {
        "warnings",
        "index_version",
        "added_columns",
        "schema_first",
        "rows",
        "exchange_bytes_read",
        "exchange_bytes_written",
    }
    assert result.plan and not result.committed
    assert all(getattr(result, name) == printed[name] for name in printed if name.startswith("num_"))
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.version = 7


def test_feed_options(lakegraft, table, tmp_path):
    same = {**OLD.to_pylist()[1], "a": 1, "b": 2}
    rows = [same, {**same, "v": "older", "b": 1}, {**same, "k": 2, "w": 0.5}, {"k": 3, "w": 1.5, "a": 1, "b": 1}]
    options = {"duplicates": "max:a,b", "missing": "keep", "skip_unchanged": True, "rejects": tmp_path / "bad.jsonl"}
    result = lakegraft.merge(table, rows, on="k", **options)
    assert (result.committed, result.num_unchanged, result.num_duplicates, result.num_rejected) == (False, 1, 1, 2)
    rejected = [json.loads(line) for line in options["rejects"].read_text().splitlines()]
    assert [(r["row"], r["column"], r["values"]) for r in rejected] == [(3, "w", rows[2]), (4, "w", rows[3])]
    with lakegraft.open(table) as opened:
        assert [opened.append(NEW, commit_id="one").replayed for _ in range(2)] == [False, True]
    assert read(table).num_rows == len(OLD) + len(NEW)


def test_options_arrive(lakegraft, table, tmp_path):
    (source := tmp_path / "rows").write_text("k;v;w;extra\n1;-;5;x\n1;--json;n/a;x\n")
    options = {"source_format": "csv", "delimiter": ";", "null": ["-", "n/a"], "duplicates": "last", "ray": None}
    options |= {"ignore_extra": True, "dry_run": False, "memory": 1 << 30, "retries": 0, "temp_dir": tmp_path}
    assert lakegraft.merge(table, source, on="k", commit_id="--dry-run", **options).num_duplicates == 1
    assert read(table).to_pylist()[1] == {"k": 1, "v": "--json", "w": None}
    assert lakegraft.merge(table, NEW, on="k", commit_id="--dry-run").replayed


def test_text_stays_text(lakegraft, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keys = ["a,b", '-say "x"']
    lance.write_dataset(pa.table({keys[0]: [1, 1], keys[1]: [1, 2], "v": ["", ""]}), "./--help")
    Path("-").write_text(json.dumps({keys[0]: 1, keys[1]: 2}))
    when = "MATCHED THEN UPDATE SET v = '$HOME, `id`'"
    lakegraft.merge("--help", "-", on=keys, when=when, source_format="jsonl")
    assert sorted(lance.dataset("./--help").to_table()["v"].to_pylist()) == ["", "$HOME, `id`"]


def test_sql(lakegraft, graft, table):
    def add(using, **arguments):
        action = "WHEN MATCHED THEN UPDATE SET w = t.w + 1" + " " * 200_000  # too long for one argument
        return lakegraft.sql(f"MERGE INTO '{table}' t USING '{using}' s ON t.k = s.k {action}", **arguments)

    file = graft.parquet(NEW)
    assert [add(file).version, add("-", source=NEW).version, add("-", source=file).version] == [2, 3, 4]
    for using, source in [("-", None), (file, NEW), (file, file)]:
        with pytest.raises(lakegraft.InputError, match="USING '-'"):
            add(using, source=source)
    assert read(table)["w"].to_pylist() == [*range(8), 11, 12]


def on_s3(**options):
    """Arguments for a table whose options are refused before any request."""
    anonymous = {"endpoint": "http://127.0.0.1:1/hidden", "skip_signature": "true"}
    return {"table": "s3://bucket/table.lance", "storage_options": anonymous | options}


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"on": "nope"}, ValueError, 'no column "nope"'),
        ({"on": []}, ValueError, "on must name"),
        ({"when": []}, ValueError, "no clause"),
        ({"when": ["MATCHED THEN"]}, ValueError, "expected"),
        ({"workers": 0}, ValueError, "workers"),
        ({"wokers": 1}, TypeError, "wokers"),
        ({"commit_id": ["a"]}, TypeError, "one value"),
        ({"source": None}, TypeError, "source must be"),
        ({"source": {"k": 1}}, TypeError, "put it in a list"),
        ({"source": [{"k": 1}, 2]}, TypeError, "items of source"),
        ({"source": [{"k": 1}, {"k": "x"}]}, ValueError, 'column "k" has values that fit no one'),
        (on_s3(allow_invalid_certificates="true"), ValueError, "only if it is false"),
        (on_s3(allow_http="false"), ValueError, "forbids"),
        ({"source": []}, ValueError, "empty list"),
        ({"source": numbered([1, 1])}, ValueError, "duplicates="),
        ({"source": numbered(range(50_000)), "table": "missing.lance"}, ValueError, "missing.lance"),
        ({"storage_options": {"aws_bucket_name": "hidden"}}, ValueError, "does not know the storage option"),
        (on_s3(secret_access_key="hidden"), ValueError, "only a part of the credentials"),
        (on_s3(token="hidden", aws_session_token="other"), ValueError, "given twice"),
        ({"storage_options": {"token": b"hidden"}}, TypeError, "must be a string"),
        ({"catalog_options": {"token": "hidden"}}, ValueError, "for a REST catalog"),
    ],
)
def test_refusals(lakegraft, table, arguments, error, message):
    before = files(table)
    with pytest.raises(error, match=message) as raised:
        lakegraft.merge(**{"table": table, "source": NEW, "on": "k", **arguments})
    assert isinstance(raised.value, lakegraft.InputError) == (error is ValueError)
    assert "hidden" not in str(raised.value)
    assert files(table) == before


@pytest.mark.parametrize("error", [ZeroDivisionError, BrokenPipeError, KeyboardInterrupt])
def test_failing_producer_merges_nothing(lakegraft, table, error):
    def batches():
        yield from numbered(range(20_000), 1).to_batches(1000)
        raise error

    before = files(table)
    with pytest.raises(error):
        lakegraft.merge(table, pa.RecordBatchReader.from_batches(OLD.schema, batches()), on="k")
    assert files(table) == before


def test_errors_name_keywords(lakegraft, table):
    for rows, options, advice in [
        (pa.concat_tables([NEW, NEW]), {}, 'duplicates="first"'),
        (NEW.append_column("extra", NEW["k"]), {}, "ignore_extra=True"),
        (NEW, {"memory": "much"}, "`memory`"),
        (NEW, {"write_mode": "sideways"}, "`write_mode`"),
    ]:
        with pytest.raises(lakegraft.InputError, match=advice) as caught:
            lakegraft.merge(table, rows, on="k", **options)
        assert "--" not in str(caught.value)


def test_threads(lakegraft, table):
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda k: lakegraft.merge(table, numbered([k]), on="k"), range(10, 14))
    assert sorted(result.version for result in results) == [2, 3, 4, 5]
    assert_same(read(table), numbered(range(14)))


def test_storage_options_override_the_environment(lakegraft, minio, prefix, monkeypatch):
    lance.write_dataset(OLD, table := f"{prefix}/table.lance")
    options = {"aws_access_key_id": minio.key, "AWS_SECRET_ACCESS_KEY": minio.secret, "endpoint": minio.endpoint}
    with monkeypatch.context() as patch:
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
            patch.setenv(name, "stale")
        patch.setenv("AWS_ENDPOINT_URL_S3", f"{minio.endpoint}/elsewhere")
        lakegraft.merge(table, NEW, on="k", storage_options={**options, "allow_http": "true"})
        with pytest.raises(lakegraft.Error) as raised:
            lakegraft.merge(table, NEW, on="k", storage_options={**options, "aws_access_key_id": "unknown"})
    assert minio.secret not in str(raised.value)
    assert_same(read(table), upserted(OLD, NEW))


def stand_in(folder, body):
    """Return a script to run in place of the binary, for outcomes that the real one gives only in a race."""
    (script := folder / "stand-in").write_text(f"#!/bin/sh\n{body}\n")
    script.chmod(0o700)
    return script


@pytest.mark.parametrize(
    ("ending", "name"),
    [
        ("exit 1", "Error"),
        ("exit 2", "InputError"),
        ("exit 3", "ConflictError"),
        ("exit 4", "UnknownOutcomeError"),
        ("exit 130", "Error"),
        ("kill -KILL $$", "UnknownOutcomeError"),
        ("echo crashed; exit 2", "UnknownOutcomeError"),
    ],
)
def test_exit_codes(lakegraft, tmp_path, monkeypatch, ending, name):
    monkeypatch.setattr(lakegraft._command, "BINARY", stand_in(tmp_path, f"""echo '{{"error": "why"}}'; {ending}"""))
    with pytest.raises(lakegraft.Error) as raised:
        lakegraft.merge("table", NEW, on="k")
    assert raised.type is getattr(lakegraft, name)


def test_purge_whose_indexes_fail(lakegraft, tmp_path, monkeypatch):
    script = stand_in(tmp_path, """echo '{"error": "run the purge again", "committed": true}'; exit 5""")
    monkeypatch.setattr(lakegraft._command, "BINARY", script)
    with pytest.raises(lakegraft.IncompleteError, match="run the purge again"):
        lakegraft.compact("table", purge=True)


def test_cleanup_of_paimon(lakegraft, graft, path):
    graft.run("create", path, REPOSITORY / "examples/users.csv", "--format=paimon")
    assert lakegraft.cleanup(path, grace="0s")["removed_versions"] == []
    graft.run("append", path, REPOSITORY / "examples/users.csv")
    assert lakegraft.compact(path)["num_files_removed"] == 2
    assert lakegraft.cleanup(path, older_than="0s")["removed_versions"] == [1, 2]


@contextmanager
def waiting_program(lakegraft, table, binary):
    """Give a Python process whose merge waits for its source, and the writing end of that named pipe."""
    os.mkfifo(pipe := table.parent / "pipe.csv")
    code = """
import signal, sys, lakegraft
signal.signal(signal.SIGINT, signal.default_int_handler)
lakegraft._command.BINARY = sys.argv[3]
print("returned", lakegraft.merge(sys.argv[1], sys.argv[2], on="k").version)
"""
    command, site = [sys.executable, "-c", code, table, pipe, binary], Path(lakegraft.__file__).parent.parent
    with (
        subprocess.Popen(command, cwd=site, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as program,
        pipe.open("wb") as source,
    ):
        yield program, source


def wait_until_forwarding(program):
    """Python leaves SIGTERM alone, so a handler for it is the package's."""
    while not int(Path(f"/proc/{program.pid}/status").read_text().split("SigCgt:")[1].split()[0], 16) >> 14 & 1:
        assert program.poll() is None
        time.sleep(0.01)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_signal_ends_python_and_the_binary(lakegraft, binary, table, number):
    before = files(table)
    with waiting_program(lakegraft, table, binary) as (program, source):
        program.send_signal(number)
        output, errors = program.communicate(timeout=60)
        assert (program.returncode, output) == (-number, "")
        assert ("KeyboardInterrupt" in errors) == (number == signal.SIGINT)
        (poll := select.poll()).register(source, select.POLLERR)
        assert poll.poll(60_000), "the binary still has the pipe open"
    assert files(table) == before


@pytest.mark.parametrize(("number", "ending"), [(signal.SIGINT, (0, "returned 2\n")), (signal.SIGTERM, (-15, ""))])
def test_late_signal_hides_no_commit(lakegraft, graft, table, tmp_path, number, ending):
    (tmp_path / "answer").write_text(json.dumps(graft.merge(table, NEW)))
    body = f"cd '{tmp_path}'; trap 'cat answer; exit 0' TERM; : <pipe.csv; while :; do sleep 0.02; done"
    with waiting_program(lakegraft, table, stand_in(tmp_path, body)) as (program, _):
        wait_until_forwarding(program)
        program.send_signal(number)
        output, errors = program.communicate(timeout=60)
    assert (program.returncode, output) == ending
    assert "too late" in errors and '"committed": true' in errors


def test_wheel_runs_the_readme_example(tmp_path):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    pip, python = [sys.executable, "-m", "pip", "--disable-pip-version-check"], tmp_path / "fresh/bin/python"
    run(*pip, "wheel", "--no-index", "--no-build-isolation", REPOSITORY / "python")
    run(sys.executable, "-m", "venv", "--without-pip", "fresh")
    run(*pip, "--python", python, "install", "--no-index", *tmp_path.glob("lakegraft-*-py3-none-*linux*.whl"))
    (site,) = tmp_path.glob("fresh/lib/*/site-packages")
    assert (site / "lakegraft/_relay.py").read_bytes() == (REPOSITORY / "ray/relay.py").read_bytes()
    assert (site / "lakegraft/py.typed").exists()

    # The command, and a merge of files, need no other package.
    shutil.copy(REPOSITORY / "examples/users.csv", tmp_path)
    run(python.with_name("graft"), "create", "users.lance", "users.csv")
    code = "import lakegraft; print(lakegraft.merge('users.lance', 'users.csv', on='id', dry_run=True).num_matched)"
    assert run(python, "-I", "-c", code) == "4\n"

    (site / "pyarrow").symlink_to(Path(sysconfig.get_path("platlib"), "pyarrow"))
    (example,) = re.findall(r"```python\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.DOTALL)
    run(python, "-I", "-c", example)
    assert lance.dataset(tmp_path / "users.lance").version == 2


def test_optimize_indexes(lakegraft, table):
    lance.dataset(table).create_scalar_index("k", "BTREE")
    assert lakegraft.merge(table, NEW, on="k", optimize_indexes=False).index_version is None
    for version, (setting, segments) in enumerate([("append", 2), (True, 1)], 2):
        result = lakegraft.merge(table, numbered([20 + version]), on="k", optimize_indexes=setting)
        stats = lance.dataset(table).stats.index_stats("k_idx")
        assert (result.index_version, stats["num_segments"], stats["num_unindexed_rows"]) == (
            2 * version + 1,
            segments,
            0,
        )

    shutil.rmtree(table / "_indices")
    (table / "_indices").touch()
    with pytest.raises(lakegraft.IncompleteError, match="committed as version 8") as raised:
        lakegraft.merge(table, numbered([30]), on="k", use_index="never", optimize_indexes=True)
    assert (raised.value.result.version, raised.value.result.num_inserted) == (8, 1)
