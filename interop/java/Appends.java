import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.paimon.data.BinaryRow;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.deletionvectors.BitmapDeletionVector;
import org.apache.paimon.deletionvectors.DeletionVector;
import org.apache.paimon.deletionvectors.append.BaseAppendDeleteFileMaintainer;
import org.apache.paimon.index.IndexFileMeta;
import org.apache.paimon.io.CompactIncrement;
import org.apache.paimon.io.DataIncrement;
import org.apache.paimon.manifest.FileKind;
import org.apache.paimon.reader.FileRecordIterator;
import org.apache.paimon.table.BucketMode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.CommitMessage;
import org.apache.paimon.table.sink.CommitMessageImpl;
import org.apache.paimon.table.source.DataSplit;

/** Verbs for append tables without data evolution. */
class Appends {
    private static List<CommitMessage> prepared;

    static void register() {
        Peer.action("delete-by-vectors", r -> delete(r.table(), Set.copyOf(Request.list(r.argument(0)))));
        Peer.action("prepare-compaction", r -> prepared = Upkeep.prepareCompaction(r.table()));
        Peer.action("commit-compaction", r -> Upkeep.commit(r.table(), c -> c.commit(prepared)));
        Peer.question("misplaced-rows", r -> misplacedRows(r.table()));
    }

    private record Place(BinaryRow partition, int bucket) {}

    /** Deletes the rows with some values of the first column, a BIGINT, as Spark does it. */
    static void delete(FileStoreTable table, Set<String> keys) throws Exception {
        var snapshot = table.snapshotManager().latestSnapshot();
        var indexes = table.store().newIndexFileHandler();
        Map<Place, BaseAppendDeleteFileMaintainer> maintainers = new HashMap<>();
        for (DataSplit split : table.newSnapshotReader().read().dataSplits()) {
            Map<String, DeletionVector> vectors = new HashMap<>();
            try (var reader = table.newRead().createReader(split)) {
                for (FileRecordIterator<?> batch; (batch = (FileRecordIterator<?>) reader.readBatch()) != null; ) {
                    for (Object row; (row = batch.next()) != null; ) {
                        if (keys.contains(Long.toString(((InternalRow) row).getLong(0)))) {
                            vectors.computeIfAbsent(batch.filePath().getName(), name -> new BitmapDeletionVector())
                                    .delete(batch.returnedPosition());
                        }
                    }
                    batch.releaseBatch();
                }
            }
            vectors.forEach((file, vector) -> maintainers
                    .computeIfAbsent(new Place(split.partition(), split.bucket()), at ->
                            table.bucketMode() == BucketMode.BUCKET_UNAWARE
                                    ? BaseAppendDeleteFileMaintainer.forUnawareAppend(indexes, snapshot, at.partition)
                                    : BaseAppendDeleteFileMaintainer.forBucketedAppend(
                                            indexes, snapshot, at.partition, at.bucket))
                    .notifyNewDeletionVector(file, vector));
        }
        List<CommitMessage> messages = new ArrayList<>();
        maintainers.forEach((at, maintainer) -> {
            List<IndexFileMeta> added = new ArrayList<>();
            List<IndexFileMeta> removed = new ArrayList<>();
            maintainer.persist().forEach(e -> (e.kind() == FileKind.ADD ? added : removed).add(e.indexFile()));
            var increment = new DataIncrement(List.of(), List.of(), List.of(), added, removed);
            messages.add(new CommitMessageImpl(at.partition, at.bucket, null, increment, CompactIncrement.emptyIncrement()));
        });
        Upkeep.commit(table, c -> c.commit(messages));
    }

    /** Counts the rows that are in another partition or bucket than Paimon would write them to. */
    static int misplacedRows(FileStoreTable table) throws Exception {
        int misplaced = 0;
        try (var write = table.newBatchWriteBuilder().newWrite()) {
            for (DataSplit split : table.newSnapshotReader().read().dataSplits()) {
                for (var row : Rows.collect(table.newRead().createReader(split), table.rowType())) {
                    if (write.getBucket(row) != split.bucket() || !write.getPartition(row).equals(split.partition())) {
                        misplaced++;
                    }
                }
            }
        }
        return misplaced;
    }
}
