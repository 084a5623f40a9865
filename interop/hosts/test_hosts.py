"""Each operation runs on the hosts, and on this machine on a twin of the table. The two must end alike."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import PurePosixPath

import lance
import pytest

from bench.hosts import URL
from checks import numbered
from cluster.rig import contents, counts
from command import Exit

from .gate import PATIENCE

pytestmark = pytest.mark.usefixtures("hosts")


@dataclass
class Twins:
    graft: object
    minio: object
    table: str
    twin: str
    command: list
    arguments: list

    @property
    def writing(self):
        """Return the start of a request that stores a file of the new version."""
        return f"PUT {self.table.removeprefix('s3:/')}/(data|_indices)/"

    def run(self):
        return self.graft.json(*self.command, self.table, *self.arguments, "--ray", URL, "--workers", 2)

    def assert_alike(self, result):
        assert result["committed"]
        assert counts(result) == counts(self.graft.json(*self.command, self.twin, *self.arguments))
        assert contents(self.table) == contents(self.twin)
        here, there = lance.dataset(self.twin), lance.dataset(self.table)
        assert here.version == there.version
        assert [index["fragment_ids"] for index in here.list_indices()] == [
            index["fragment_ids"] for index in there.list_indices()
        ]
        for condition in ("k = 1700", "w BETWEEN 290 AND 310"):
            assert here.to_table(filter=condition).sort_by("k") == there.to_table(filter=condition).sort_by("k")

    def files(self, table):
        """Count the files of each folder."""
        return Counter(PurePosixPath(name).parts[0] for name in self.minio.sizes(table))

    def assert_no_stray_file(self):
        assert self.files(self.table) == self.files(self.twin)

    def clean_up(self):
        """Remove only the files of no version, and return them."""
        return self.graft.json("cleanup", self.table, "--grace", "0s")["removed_files"]


@pytest.fixture(params=["merge", "compact", "index"])
def twins(request, graft, minio, prefix):
    table, twin = f"{prefix}/table.lance", f"{prefix}/twin.lance"
    for each in (table, twin):
        lance.write_dataset(numbered(range(2000)), each, max_rows_per_file=250, enable_stable_row_ids=True)
        lance.dataset(each).create_scalar_index("k", "BTREE")
        lance.dataset(each).delete("k % 100 = 3")
    source = minio.upload(graft.parquet(numbered(range(1500, 2500), 1), row_group_size=300), f"{prefix}/s.parquet")
    command, *arguments = {
        "merge": [["merge"], source, "--on", "k", "--partitions", 3, "--max-rows-per-file", 300],
        "compact": [["compact"], "--target-rows", 500],
        "index": [["index", "create"], "w"],
    }[request.param]
    return Twins(graft, minio, table, twin, command, arguments)


@pytest.fixture
def background():
    with ThreadPoolExecutor() as pool:
        yield pool


def restart(host):
    host.kill()
    host.start()
    host.await_ray()


def test_the_result_is_the_local_one(twins):
    twins.assert_alike(twins.run())
    twins.assert_no_stray_file()


def test_a_host_is_killed(twins, hosts, gate, background):
    writes = gate.trap(twins.writing)
    job = background.submit(twins.run)
    write = writes.get(timeout=PATIENCE)
    victim = hosts.workers[write.host]
    try:
        victim.kill()
        write.deliver()  # its file is stored, and nobody knows
        twins.assert_alike(job.result())
    finally:
        restart(victim)
    assert twins.clean_up()
    twins.assert_no_stray_file()
    assert contents(twins.table) == contents(twins.twin)


def test_a_host_is_cut_off_and_comes_back(twins, hosts, gate, background):
    writes = gate.trap(twins.writing)
    job = background.submit(twins.run)
    old_write = writes.get(timeout=PATIENCE)
    victim = hosts.workers[old_write.host]
    try:
        victim.cut_off()
        # The commit shows that the other host has done the victim's work. It waits until the victim is back.
        commits = gate.trap(f"PUT {twins.table.removeprefix('s3:/')}/_versions/", spare=victim.address)
        commit = commits.get(timeout=PATIENCE)
        assert any(b"\0internal\0task\0" in line for line in victim.command_lines()), "its old task runs on"
        victim.reconnect()
        old_write.deliver()
        commit.deliver()
        twins.assert_alike(job.result())
    finally:
        restart(victim)
    twins.clean_up()
    twins.assert_no_stray_file()
    assert contents(twins.table) == contents(twins.twin)


def test_the_hosts_share_no_folder(graft, prefix):
    graft.run("create", table := f"{prefix}/table.lance", numbered(range(10)))
    source = graft.parquet(numbered([1], 1))
    message = graft.fails("merge", table, source, "--on", "k", "--ray", URL)
    assert source.name in message and lance.dataset(table).version == 1


def test_no_token_is_sent_when_authentication_is_disabled(graft, prefix, monkeypatch):
    graft.run("create", table := f"{prefix}/table.lance", numbered(range(10)))
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    message = graft.fails("compact", table, "--ray", URL, code=Exit.BAD_INPUT)
    assert "401" in message and "RAY_AUTH_MODE" in message
