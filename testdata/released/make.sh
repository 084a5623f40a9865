#!/bin/sh
# Writes the tables of format version 1 with the release that defined it. Every later
# release must open them as they are, so add to them rather than writing them again.
set -eu
release=5e20f96
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git -C "$here/../.." archive "$release" | tar -x -C "$work"
mkdir "$work/tables"
CGO_ENABLED=0 go build -C "$work" -o tables/graft ./cmd/graft
cd "$work/tables"

seq 1 300 | awk '{ printf "{\"k\":%d,\"part\":\"p%d\",\"n\":%d,\"vec\":[%d.5,%d.5]}\n", $1, $1 % 2, $1, $1, $1 % 7 }' >rows.jsonl
# Only a merge can cast, so one gives the vectors their fixed size.
echo '{"k":0,"part":"p0","n":0}' >seed.jsonl
./graft create typed.lance seed.jsonl
./graft merge typed.lance rows.jsonl --on k --add-columns --select "k, part, n, vec::float32[2] AS vec" \
	--when "NOT MATCHED THEN INSERT *" --when "NOT MATCHED BY SOURCE THEN DELETE"
printf 'k,part,n,op\n1,p1,-1,U\n2,p0,0,D\n301,p1,-301,U\n' >feed.csv
printf 'k,note\n3,noted\n' >notes.csv

./graft create stable.lance typed.lance --max-rows-per-file 200
./graft create unstable.lance typed.lance --max-rows-per-file 200 --stable-row-ids=false --storage-version 2.0
./graft create paimon typed.lance --format paimon --partition-by part
for table in stable.lance unstable.lance; do
	./graft index create $table k
	./graft index create $table part --type bitmap
	./graft index create $table vec --type ivf_flat --partitions 2
done
for table in stable.lance unstable.lance paimon; do
	./graft merge $table feed.csv --on k --commit-id feed-1 \
		--when "MATCHED AND s.op = 'D' THEN DELETE" --when "MATCHED THEN UPDATE SET *" --when "NOT MATCHED THEN INSERT *"
	./graft merge $table notes.csv --on k --commit-id notes-1 --add-columns
done
./graft index optimize stable.lance --mode append

rm -rf "$here/v1"
mkdir "$here/v1"
cp -R stable.lance unstable.lance paimon "$here/v1"
