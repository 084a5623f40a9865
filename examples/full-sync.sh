#!/bin/sh
# Makes a table equal to an export, and touches only the rows that differ.
. "$(dirname "$0")/common.sh"

show graft create users.lance users.csv
show cat export.csv
show graft sql "MERGE INTO 'users.lance' t USING 'export.csv' s ON t.id = s.id
  WHEN MATCHED AND (t.city IS DISTINCT FROM s.city OR t.plan IS DISTINCT FROM s.plan
    OR t.credits IS DISTINCT FROM s.credits) THEN UPDATE SET *
  WHEN NOT MATCHED THEN INSERT *
  WHEN NOT MATCHED BY SOURCE THEN DELETE"
show graft scan users.lance
