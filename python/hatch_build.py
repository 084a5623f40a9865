"""Builds the graft binary into the wheel, for the platform that GOOS and GOARCH name."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The binary is static, so it runs with either C library.
_PLATFORMS = {
    "linux/amd64": "manylinux_2_17_x86_64.musllinux_1_1_x86_64",
    "linux/arm64": "manylinux_2_17_aarch64.musllinux_1_1_aarch64",
    "darwin/amd64": "macosx_12_0_x86_64",
    "darwin/arm64": "macosx_12_0_arm64",
}


class GoBuild(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        repository = Path(self.root).resolve().parent
        if version == "editable":
            raise RuntimeError("lakegraft holds a compiled binary, so install it without --editable")
        if not shutil.which("go"):
            raise RuntimeError("building lakegraft needs Go on the PATH; see https://go.dev/dl")
        platform = "/".join(subprocess.check_output(["go", "env", "GOOS", "GOARCH"], text=True).split())
        if platform not in _PLATFORMS:
            raise RuntimeError(f"there is no wheel for {platform}; set GOOS/GOARCH to one of {', '.join(_PLATFORMS)}")
        self._folder = tempfile.TemporaryDirectory()
        binary = str(Path(self._folder.name, "graft"))
        subprocess.run(
            ["go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, "./cmd/graft"],
            cwd=repository,
            env={**os.environ, "CGO_ENABLED": "0"},
            check=True,
        )
        build_data.update(pure_python=False, tag=f"py3-none-{_PLATFORMS[platform]}")
        build_data["force_include"][binary] = "lakegraft/graft"
        build_data["force_include"][str(repository / "ray" / "relay.py")] = "lakegraft/_relay.py"
        build_data["extra_metadata"][str(repository / "LICENSE")] = "LICENSE"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()
