import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.apache.paimon.Snapshot;
import org.apache.paimon.append.AppendCompactCoordinator;
import org.apache.paimon.append.dataevolution.DataEvolutionCompactCoordinator;
import org.apache.paimon.append.dataevolution.DataEvolutionCompactTask;
import org.apache.paimon.append.dataevolution.DataEvolutionCompactionCommitPreparation;
import org.apache.paimon.append.dataevolution.DataEvolutionDeletionVectorMaterializeCoordinator;
import org.apache.paimon.append.dataevolution.DataEvolutionRowIdReassigner;
import org.apache.paimon.operation.BaseAppendFileStoreWrite;
import org.apache.paimon.operation.LocalOrphanFilesClean;
import org.apache.paimon.options.ExpireConfig;
import org.apache.paimon.table.BucketMode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.SpecialFields;
import org.apache.paimon.table.sink.CommitMessage;
import org.apache.paimon.table.sink.TableCommitImpl;
import org.apache.paimon.table.source.EndOfScanException;
import org.apache.paimon.tag.Tag;

/** Verbs that compact, expire and roll back. */
class Upkeep {
    static void register() {
        Peer.action("compact", r -> compact(r.table()));
        Peer.action("materialize", r -> materialize(r.table()));
        Peer.action("expire", r -> expire(r.table(), r.number(0)));
        Peer.action("remove-orphans", r -> new LocalOrphanFilesClean(r.table(), Long.MAX_VALUE).clean());
        Peer.action("reassign", r -> new DataEvolutionRowIdReassigner(r.table()).reassign());
        Peer.action("rollback", r -> r.table().rollbackTo(r.number(0)));
        Peer.action("rollback-as-latest", r -> commit(r.table(), c -> c.rollbackToAsLatest(tagOf(r.table(), r.text(0)))));
        Peer.action("truncate", r -> commit(r.table(), TableCommitImpl::truncateTable));
        Peer.action("drop-partition", r -> commit(r.table(), c -> c.truncatePartitions(List.of(Map.of("p", r.text(0))))));
        Peer.action("compact-manifests", r -> commit(r.table(), TableCommitImpl::compactManifests));
    }

    /** Compacts a table of any kind as far as Paimon will. */
    static void compact(FileStoreTable table) throws Exception {
        if (!table.coreOptions().dataEvolutionEnabled()) {
            var messages = prepareCompaction(table);
            try (var commit = table.newBatchWriteBuilder().newCommit()) {
                commit.commit(messages);
            }
            return;
        }
        table = table.copy(Map.of("compaction.min.file-num", "2"));
        var snapshot = table.snapshotManager().latestSnapshot();
        runTasks(table, snapshot, new DataEvolutionCompactCoordinator(table, false, false, snapshot).plan());
    }

    /** Writes the files of a compaction of a table without data evolution. */
    static List<CommitMessage> prepareCompaction(FileStoreTable table) throws Exception {
        if (table.bucketMode() == BucketMode.BUCKET_UNAWARE) {
            return compactFiles(table.copy(Map.of("compaction.min.file-num", "2")));
        }
        try (var write = table.newBatchWriteBuilder().newWrite()) {
            write.withIOManager(Peer.SPILL);
            for (var bucket : table.newSnapshotReader().bucketEntries()) {
                write.compact(bucket.partition(), bucket.bucket(), true);
            }
            return write.prepareCommit();
        }
    }

    static List<CommitMessage> compactFiles(FileStoreTable table) throws Exception {
        var write = (BaseAppendFileStoreWrite) table.store().newWrite("compaction");
        if (table.coreOptions().rowTrackingEnabled()) {
            write.withWriteType(SpecialFields.rowTypeWithRowTracking(table.rowType()));
        }
        List<CommitMessage> messages = new ArrayList<>();
        try {
            for (var task : new AppendCompactCoordinator(table, false).run()) {
                messages.add(task.doCompact(table, write));
            }
        } catch (EndOfScanException e) {
            // The table has no files.
        }
        write.close();
        return messages;
    }

    /** Rewrites the files that have deleted rows, which gives their other rows new ids. */
    static void materialize(FileStoreTable table) throws Exception {
        var snapshot = table.snapshotManager().latestSnapshot();
        runTasks(table, snapshot, new DataEvolutionDeletionVectorMaterializeCoordinator(table, null, snapshot).plan());
    }

    static void runTasks(FileStoreTable table, Snapshot snapshot, List<DataEvolutionCompactTask> tasks)
            throws Exception {
        List<CommitMessage> messages = new ArrayList<>();
        for (var task : tasks) {
            messages.add(task.doCompact(table, "compaction"));
        }
        messages.addAll(new DataEvolutionCompactionCommitPreparation(table, snapshot).prepare(messages));
        try (var commit = table.newCommit("compaction")) {
            commit.commit(messages);
        }
    }

    static void expire(FileStoreTable table, int kept) {
        var config = ExpireConfig.builder().snapshotRetainMin(kept).snapshotRetainMax(kept).build();
        table.newExpireSnapshots().config(config).expire();
    }

    static Tag tagOf(FileStoreTable table, String version) {
        table.createTag("version-" + version, Long.parseLong(version));
        return table.tagManager().getOrThrow("version-" + version);
    }

    static void commit(FileStoreTable table, Consumer<TableCommitImpl> change) throws Exception {
        try (var commit = table.newCommit("peer")) {
            change.accept(commit);
        }
    }
}
