import java.util.List;
import java.util.function.ToIntFunction;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.index.HashBucketAssigner;
import org.apache.paimon.table.BucketMode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.CommitMessageImpl;
import org.apache.paimon.table.sink.RowPartitionKeyExtractor;
import org.apache.paimon.table.sink.TableWrite;
import org.apache.paimon.types.RowType;

/** Verbs that write to a table of any kind, each with a new batch writer. */
class Writes {
    static void register() {
        Peer.action("append", r -> write(r.table(), false, r.text(0)));
        Peer.action("overwrite", r -> write(r.table(), true, r.text(0)));
        Peer.action("update-child", r -> updateChild(r.table(), r.text(0), r.text(1)));
    }

    static void write(FileStoreTable table, boolean overwrite, String file) throws Exception {
        var builder = overwrite ? table.newBatchWriteBuilder().withOverwrite() : table.newBatchWriteBuilder();
        try (var write = builder.newWrite();
                var commit = builder.newCommit()) {
            write.withIOManager(Peer.SPILL);
            var buckets = buckets(table, write);
            for (var row : Rows.load(file, table.rowType())) {
                write.write(row, buckets.applyAsInt(row));
            }
            commit.commit(write.prepareCommit());
        }
    }

    /** Gives each row its bucket. Dynamic buckets come from Paimon's own assigner, which remembers what it gave. */
    static ToIntFunction<InternalRow> buckets(FileStoreTable table, TableWrite write) {
        if (table.bucketMode() != BucketMode.HASH_DYNAMIC) {
            return write::getBucket;
        }
        var options = table.coreOptions();
        var keys = new RowPartitionKeyExtractor(table.schema());
        var assigner = new HashBucketAssigner(table.snapshotManager(), "peer", table.store().newIndexFileHandler(),
                1, 1, 0, options.dynamicBucketTargetRowNum(), options.dynamicBucketMaxBuckets());
        return row -> assigner.assign(keys.partition(row), keys.trimmedPrimaryKey(row).hashCode());
    }

    /** Replaces one child, such as "s.x", in the rows from id 0 on. */
    static void updateChild(FileStoreTable table, String path, String file) throws Exception {
        RowType type = table.rowType().projectByPaths(List.of(path));
        var builder = table.newBatchWriteBuilder();
        try (var write = builder.newWrite().withWriteType(type);
                var commit = builder.newCommit()) {
            for (var row : Rows.load(file, type)) {
                write.write(row);
            }
            var messages = write.prepareCommit();
            for (var message : messages) {
                ((CommitMessageImpl) message).newFilesIncrement().newFiles().replaceAll(f -> f.assignFirstRowId(0));
            }
            commit.commit(messages);
        }
    }
}
