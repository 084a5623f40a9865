"""What graft leaves in a table still holds after Lance's overwrite and upkeep, and does not get in their way."""

import shutil
import subprocess
import time
from datetime import timedelta

import lance
import pyarrow as pa
import pytest
from pyarrow import fs

from checks import numbered
from command import Exit

ADD = ("MATCHED THEN UPDATE SET w = t.w + 1",)


def send(graft, table, name):
    """Add 1 to the w of key 0, once for each name. Return whether that was committed, and then w."""
    result = graft.merge(table, pa.table({"k": [0]}), "--commit-id", name, when=ADD)
    return result["committed"], lance.dataset(table).to_table(filter="k = 0")["w"][0].as_py()


def overwrite(path, stable):
    lance.write_dataset(numbered(range(3)), path, mode="overwrite", enable_stable_row_ids=stable)


def append_and_compact(path, times):
    for n in range(times):
        lance.dataset(path).insert(numbered([100 + n]))
        if n % 7 == 6:
            lance.dataset(path).optimize.compact_files()


def clean_up(path):
    lance.dataset(path).cleanup_old_versions(timedelta(0))


def test_commit_ids_end_with_an_overwrite(graft, tmp_path, stable):
    sequels = {
        "nothing": lambda path: None,
        "commits of Lance": lambda path: append_and_compact(path, 20),
        "a cleanup by Lance": clean_up,
        "a commit of graft": lambda path: (graft.run("append", path, numbered([9])), clean_up(path)),
        "a cleanup by graft": lambda path: (
            append_and_compact(path, 2),
            graft.run("cleanup", path, "--older-than", "0s"),
        ),
        "a restore of the overwrite": lambda path: (graft.run("restore", path, 2), graft.run("restore", path, 4)),
    }
    for name, sequel in sequels.items():
        path = tmp_path / name
        overwrite(path, stable)
        assert (send(graft, path, "a"), send(graft, path, "b")) == ((True, 1), (True, 2))
        overwrite(path, stable)
        sequel(path)
        assert [send(graft, path, batch) for batch in "abab"] == [(True, 1), (True, 2), (False, 2), (False, 2)], name


def test_commit_ids_return_when_an_overwrite_is_undone(graft, path, stable):
    overwrite(path, stable)
    send(graft, path, "a")
    append_and_compact(path, 1)
    overwrite(path, stable)
    lance.dataset(path, version=3).restore()
    append_and_compact(path, 7)
    assert send(graft, path, "a") == (False, 1)


def test_commit_ids_outlive_the_upkeep_of_lance(graft, path, stable):
    overwrite(path, stable)
    overwrite(path, stable)
    send(graft, path, "a")
    append_and_compact(path, 14)
    assert send(graft, path, "a") == (False, 1)
    clean_up(path)
    assert len(lance.dataset(path).versions()) == 1
    assert send(graft, path, "a") == (False, 1)


@pytest.mark.parametrize("command", ["merge", "cleanup"])
def test_no_version_hint_stays_on_s3(graft, minio, prefix, command):
    """The hint of an earlier graft is there at first. Lance would expire no version above it."""
    uri = f"{prefix}/table.lance"
    hint = f"{uri.removeprefix('s3://')}/_versions/latest_version_hint.json"
    graft.run("create", uri, numbered(range(3)))
    assert minio.files().get_file_info(hint).type == fs.FileType.NotFound
    with minio.files().open_output_stream(hint) as out:
        out.write(b'{"version":1}')
    lance.dataset(uri).insert(numbered([5]))
    if command == "merge":
        graft.merge(uri, numbered([6]))
    else:
        graft.run("cleanup", uri, "--older-than", "0s")
    assert minio.files().get_file_info(hint).type == fs.FileType.NotFound
    append_and_compact(uri, 3)
    clean_up(uri)
    assert len(lance.dataset(uri).versions()) == 1


def test_the_table_is_made_again_during_an_append(binary, path):
    lance.write_dataset(numbered([1]), path)
    command = [binary, "append", path, "-", "--max-rows-per-file", "1000"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as append:
        with pa.ipc.new_stream(append.stdin, numbered([]).schema) as stream:
            while len(list((path / "data").iterdir())) < 3:
                stream.write_table(numbered(range(5000)))
                append.stdin.flush()
                time.sleep(0.05)
            path.rename(path.with_name("removed"))
            shutil.rmtree(path.with_name("removed"))
            lance.write_dataset(numbered([2]), path)
        append.stdin.close()
        assert append.wait() == Exit.CONFLICT, append.stderr.read()
    assert lance.dataset(path).to_table() == numbered([2])
