#!/bin/sh
# Creates a table, merges a change file into it, and shows it before and after.
# Usage: sh examples/demo.sh [PATH_TO_GRAFT]
. "$(dirname "$0")/common.sh"

show graft create users.lance users.csv
show graft scan users.lance
show cat changes.csv
show graft merge users.lance changes.csv --on id
show graft scan users.lance
