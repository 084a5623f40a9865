import java.time.Duration;
import java.util.List;
import org.apache.paimon.consumer.Consumer;
import org.apache.paimon.options.ExpireConfig;
import org.apache.paimon.stats.Statistics;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.system.SystemTableLoader;

/** Verbs for what holds on to files: tags, branches, consumers, changelog entries and statistics. */
class Refs {
    static void register() {
        Peer.action("create-tag", r -> r.table().createTag(r.text(0), r.number(1), Duration.ofDays(9)));
        Peer.action("drop-tag", r -> r.table().deleteTag(r.text(0)));
        Peer.action("expire-tags", r -> r.table().store().newTagAutoManager(r.table()).run());
        Peer.action("create-branch", r -> r.table().createBranch(r.text(0), r.text(1)));
        Peer.action("create-empty-branch", r -> r.table().createBranch(r.text(0)));
        Peer.action("drop-branch", r -> r.table().deleteBranch(r.text(0)));
        Peer.action("fast-forward", r -> r.table().fastForward(r.text(0)));
        Peer.question("list-refs", r -> listRefs(r.table()));
        Peer.action("set-consumer", r -> r.table().consumerManager().resetConsumer(r.text(0), new Consumer(r.number(1))));
        Peer.action("expire-to-changelogs", r -> expireToChangelogs(r.table(), r.number(0)));
        Peer.question("count-changes", r -> countChanges(r.table()));
        Peer.action("analyze", r -> analyze(r.table()));
    }

    static List<List<String>> listRefs(FileStoreTable table) throws Exception {
        for (String name : List.of("tags", "branches")) {
            var builder = SystemTableLoader.load(name, table).newReadBuilder();
            builder.newRead().createReader(builder.newScan().plan()).forEachRemaining(row -> {});
        }
        return List.of(table.tagManager().allTagNames(), table.branchManager().branches());
    }

    static void expireToChangelogs(FileStoreTable table, int kept) {
        var config = ExpireConfig.builder().snapshotRetainMin(kept).snapshotRetainMax(kept).changelogRetainMax(1000);
        table.newExpireSnapshots().config(config.build()).expire();
    }

    /** Counts the records that a streaming reader gets up to the newest snapshot. */
    static int countChanges(FileStoreTable table) throws Exception {
        var builder = table.newReadBuilder();
        var scan = builder.newStreamScan();
        int records = 0;
        do {
            records += Rows.collect(builder.newRead().createReader(scan.plan()), table.rowType()).size();
        } while (scan.checkpoint() <= table.snapshotManager().latestSnapshotId());
        return records;
    }

    static void analyze(FileStoreTable table) throws Exception {
        var snapshot = table.snapshotManager().latestSnapshot();
        Upkeep.commit(table, c -> c.updateStatistics(new Statistics(snapshot.id(), snapshot.schemaId(), 1L, 1L)));
    }
}
