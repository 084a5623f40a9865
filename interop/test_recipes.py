"""Runs docs/recipes.md as it is written. To add a recipe, add a section to that page.

Each `## ` section is one test, in one shell, in a new folder that has a copy of examples/.

- In a `console` block, each `$ ` line is a command, and the lines after it are all that it prints. `...` there stands
  for any text, and times in seconds are ignored. A command must exit with 0 unless the next one is `echo $?`.
- A block that opens with `csv file=NAME`, in any language, is saved under that name first. It may be an s3:// URI.
- Other blocks are not run.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parent.parent
RECIPES = dict(re.findall(r"^## ([^\n]+)\n(.*?)(?=^## |\Z)", (REPOSITORY / "docs/recipes.md").read_text(), re.M | re.S))
END = "\x1e"


def blocks(recipe, opening):
    return re.findall(rf"^```{opening}\n(.*?)^```$", recipe, re.M | re.S)


def steps(recipe):
    """Return each command, with its continuation lines, and its output."""
    transcript = "".join(blocks(recipe, "console"))
    return re.findall(r"^\$ ((?:[^\n]*\\\n)*[^\n]*)\n(.*?)(?=^\$ |\Z)", transcript, re.M | re.S)


def plain(output):
    return re.sub(r" +$", "", re.sub(r"\d+\.\d+ s\b", "0 s", output), flags=re.M).strip("\n")


def follow(recipe, binary, folder, minio=None):
    """Run a section's text in a folder, and check what each command prints."""
    shutil.copytree(REPOSITORY / "examples", folder / "examples")
    for name, text in blocks(recipe, r"\w+ file=(\S+)"):
        file = folder / name.removeprefix("s3://")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        if name.startswith("s3://"):
            minio.upload(file, name)
    (commands := folder / ".bin").mkdir()
    (commands / "graft").symlink_to(binary)
    path = os.pathsep.join([str(commands), str(Path(sys.executable).parent), os.environ["PATH"]])

    expected = steps(recipe)
    assert expected, "the recipe has no console block"
    report = f"code=$?; printf '{END}%s{END}' $code; (exit $code)"
    script = "set -o pipefail; exec 2>&1\n" + "".join(f"{command}\n{report}\n" for command, _ in expected)
    done = subprocess.run(
        ["bash", "-c", script],
        cwd=folder,
        env=os.environ | {"PATH": path},
        input="",
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    *results, rest = done.stdout.split(END)
    following = [command for command, _ in expected[1:]] + [""]
    assert len(results) == 2 * len(expected), rest
    for (command, want), got, code, after in zip(expected, results[::2], results[1::2], following, strict=True):
        assert code == "0" or after == "echo $?", f"$ {command}\n{got}"
        if not re.fullmatch(".*".join(map(re.escape, plain(want).split("..."))), plain(got), re.S):
            assert plain(got) == plain(want), f"$ {command}\n{got}"


@pytest.mark.parametrize("title", RECIPES)
def test_recipe(binary, tmp_path, request, title):
    minio = request.getfixturevalue("minio") if "s3://" in RECIPES[title] else None
    follow(RECIPES[title], binary, tmp_path, minio)


def test_readme(binary, tmp_path):
    readme = (REPOSITORY / "README.md").read_text()
    (feed,) = (block for block in blocks(readme, "sh") if block.startswith("graft merge"))
    follow(f"{readme}\n```console\n$ {feed}Committed version 3: ...\n```\n", binary, tmp_path)


def test_branches_page(binary, tmp_path):
    (tmp_path / "changes.csv").write_text("id,plan\n3,pro\n5,free\n")
    start = "```console\n$ graft create users.lance examples/users.csv\n...\n```\n"
    follow(start + (REPOSITORY / "docs/branches.md").read_text(), binary, tmp_path)


def test_lancedbs_daily_refresh(lakegraft, binary, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(lakegraft.__file__).parent.parent))
    monkeypatch.setenv("LANCEDB_LOG", "error")
    follow((REPOSITORY / "docs/lancedb.md").read_text().partition("## A daily refresh")[2], binary, tmp_path)


@pytest.mark.parametrize("transcript", ["$ echo a\nb", "$ echo a", "$ false", "$ false\n$ echo $?\n2", "$ exit"])
def test_a_wrong_recipe_fails(binary, tmp_path, transcript):
    with pytest.raises(AssertionError):
        follow(f"```console\n{transcript}\n```\n", binary, tmp_path)
