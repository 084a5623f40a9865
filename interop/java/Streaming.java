import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.ToIntFunction;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.data.JoinedRow;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.StreamTableCommit;
import org.apache.paimon.table.sink.StreamTableWrite;
import org.apache.paimon.types.DataField;
import org.apache.paimon.types.DataTypes;
import org.apache.paimon.types.RowType;

/** Verbs for what a streaming job does: it follows a table's changes, or keeps one writer open over many commits. */
class Streaming {
    private static StreamTableWrite write;
    private static StreamTableCommit commit;
    private static ToIntFunction<InternalRow> buckets;
    private static long checkpoint;

    static void register() {
        Peer.action("read-changes", r -> readChanges(r.table(), r.number(0), r.text(1)));
        Peer.action("open-writer", r -> open(r.table()));
        Peer.action("write", r -> {
            for (var row : Rows.load(r.text(0), r.table().rowType())) {
                write.write(row, buckets.applyAsInt(row));
            }
        });
        Peer.action("checkpoint", r -> commit.commit(++checkpoint, write.prepareCommit(true, checkpoint)));
    }

    /** Saves, with their kinds, the records that a streaming reader gets from one snapshot on. */
    static void readChanges(FileStoreTable table, int from, String file) throws Exception {
        var builder = table.copyWithoutTimeTravel(Map.of("scan.mode", "latest")).newReadBuilder();
        var scan = builder.newStreamScan();
        scan.restore((long) from);
        var type = table.rowType();
        List<InternalRow> records = new ArrayList<>();
        for (var splits = scan.plan().splits(); !splits.isEmpty(); splits = scan.plan().splits()) {
            for (var row : Rows.collect(builder.newRead().createReader(splits), type)) {
                records.add(new JoinedRow(row, GenericRow.of(row.getRowKind().toByteValue())));
            }
        }
        List<DataField> fields = new ArrayList<>(type.getFields());
        fields.add(new DataField(table.schema().highestFieldId() + 1, Rows.KIND, DataTypes.TINYINT()));
        Rows.save(file, new RowType(fields), records);
    }

    static void open(FileStoreTable table) throws Exception {
        if (write != null) {
            write.close();
            commit.close();
        }
        var builder = table.newStreamWriteBuilder();
        write = builder.newWrite();
        write.withIOManager(Peer.SPILL);
        commit = builder.newCommit();
        buckets = Writes.buckets(table, write);
    }
}
