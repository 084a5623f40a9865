#!/bin/sh
# Installs graft in each way that the docs give, and runs a merge with it. Run from the repository, after make dist.
set -eu
repository=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git clone --quiet "$repository" clone
cp clone/examples/users.csv clone/examples/changes.csv .
binary=$repository/dist/graft-$(go env GOOS)-$(go env GOARCH)

# check NAME COMMAND... gives a command a fresh table to merge changes.csv into.
check() {
	name=$1
	shift
	rm -rf users.lance
	"$binary" create users.lance users.csv >/dev/null
	"$@" >/dev/null
	"$binary" scan users.lance --where "id = 2" --output csv | grep -q Bergen
	echo "ok: $name"
}

check "the binary of make dist" "$binary" merge users.lance changes.csv --on id

(cd clone && GOBIN=$work/bin go install ./cmd/graft)
check "go install" bin/graft merge users.lance changes.csv --on id

mkdir program
cat >program/main.go <<'GO'
package main

import (
	"context"
	"log"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/source"
)

func main() {
	table, err := lance.Open(context.Background(), "users.lance")
	if err == nil {
		_, err = graft.Merge(context.Background(), table, source.FromFiles("changes.csv"), graft.Spec{On: graft.Keys("id")})
	}
	if err != nil {
		log.Fatal(err)
	}
}
GO
(cd program && go mod init example.com/program && go mod edit -replace github.com/lakegraft/graft=../clone && go mod tidy && go build)
check "a Go module that imports graft" program/program

merge='import lakegraft; lakegraft.merge("users.lance", "changes.csv", on="id")'
"$PYTHON" -m venv wheel
wheel/bin/pip install --quiet --disable-pip-version-check --no-index --find-links "$repository/dist" lakegraft
check "pip install of the wheel" wheel/bin/python -I -c "$merge"

"$PYTHON" -m venv url
url/bin/pip install --quiet --disable-pip-version-check "git+file://$work/clone#subdirectory=python"
check "pip install of a git URL" url/bin/python -I -c "$merge"
