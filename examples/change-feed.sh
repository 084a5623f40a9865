#!/bin/sh
# Applies a feed of inserts, updates and deletes, in which the latest change of
# each key counts, as one version.
. "$(dirname "$0")/common.sh"

show graft create users.lance users.csv
show cat feed.csv
show graft merge users.lance feed.csv --on id --duplicates max:lsn \
	--when "MATCHED AND s.op = 'D' THEN DELETE" \
	--when "MATCHED THEN UPDATE SET *" \
	--when "NOT MATCHED AND s.op <> 'D' THEN INSERT *"
show graft scan users.lance
