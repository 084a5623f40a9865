import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.CommitMessageImpl;
import org.apache.paimon.types.RowType;

/** An update of a data-evolution table in two verbs, between which another writer can commit. */
class LateUpdates {
    private static Peer.Action pending;

    static void register() {
        Peer.action("prepare-update", r -> prepare(r.table(), r.text(0), r.text(1)));
        Peer.action("commit-update", r -> pending.run(r));
    }

    /** Writes a column for the range of rows from id 0 on. Its commit makes the checks of Spark's MERGE INTO. */
    static void prepare(FileStoreTable table, String column, String file) throws Exception {
        RowType type = table.rowType().project(column);
        Long read = table.snapshotManager().latestSnapshotId();
        try (var write = table.newBatchWriteBuilder().newWrite().withWriteType(type)) {
            for (var row : Rows.load(file, type)) {
                write.write(row);
            }
            var messages = write.prepareCommit();
            for (var message : messages) {
                ((CommitMessageImpl) message).newFilesIncrement().newFiles().replaceAll(f -> f.assignFirstRowId(0));
            }
            messages.replaceAll(message -> ((CommitMessageImpl) message).withCheckFromSnapshot(read));
            pending = r -> Upkeep.commit(table, commit -> commit.commit(messages));
        }
    }
}
