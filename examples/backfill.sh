#!/bin/sh
# Fills one column. Only that column is written: the text and the embeddings stay
# in their files.
. "$(dirname "$0")/common.sh"

show graft create documents.lance documents.csv
show graft merge documents.lance languages.csv --on id --when "MATCHED THEN UPDATE SET *" --explain
show graft merge documents.lance languages.csv --on id --when "MATCHED THEN UPDATE SET *"
show graft scan documents.lance --columns id,language,embedding
