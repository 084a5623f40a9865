"""These tests run once for each release, which make interop-releases puts on the path and names in RELEASE."""

import os

import pytest

from .release import Release, load

NAME = os.environ.get("RELEASE", "")


# As a parameter the name is part of each test's id, so --sample picks other cases for each release.
@pytest.fixture(scope="session", params=[NAME])
def release(request: pytest.FixtureRequest) -> Release:
    assert request.param, "run these tests through make interop-releases"
    return load(request.param)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """A test that is marked with the beginnings of names is only for those releases."""
    others = [item for item in items for mark in item.iter_markers("releases") if not NAME.startswith(mark.args)]
    config.hook.pytest_deselected(items=others)
    items[:] = [item for item in items if item not in others]


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """List what the release gets wrong with graft and without it."""
    for report in terminalreporter.stats.get("passed", []):
        for name, fault in report.user_properties:
            if name == "excused":
                terminalreporter.line(f"also without graft: {report.head_line}, {fault}")
