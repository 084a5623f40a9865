import java.util.List;
import java.util.function.Predicate;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.predicate.PredicateBuilder;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.SpecialFields;
import org.apache.paimon.table.system.SystemTableLoader;
import org.apache.paimon.types.RowType;

/** Verbs that read a table in one batch. */
class Reads {
    static void register() {
        Peer.action("read", r -> read(r.table(), r.text(0), r.text(1), r.text(2)));
        Peer.action("read-column", r -> readAs(r.table(), r.table().rowType().project(r.text(1)), r.text(0)));
        Peer.action("read-lineage", r -> readLineage(r.table(), r.text(0)));
        Peer.action("read-system-tables", r -> readSystemTables(r.table()));
    }

    /** With a column, reads only the rows whose value there is the one in the operand's file, which may be NULL. */
    static void read(FileStoreTable table, String output, String column, String operand) throws Exception {
        RowType type = table.rowType();
        var builder = table.newReadBuilder();
        Predicate<InternalRow> wanted = row -> true;
        if (!column.isEmpty()) {
            int index = type.getFieldIndex(column);
            var row = Rows.load(operand, RowType.of(type.getField(column).newType(type.getTypeAt(index).copy(true)))).get(0);
            Object value = InternalRow.createFieldGetter(type.getTypeAt(index).copy(true), 0).getFieldOrNull(row);
            var predicates = new PredicateBuilder(type);
            var filter = value == null ? predicates.isNull(index) : predicates.equal(index, value);
            builder = builder.withFilter(filter);
            wanted = filter::test; // a scan's filter only prunes
        }
        var rows = Rows.collect(builder.newRead().createReader(builder.newScan().plan()), type);
        Rows.save(output, type, rows.stream().filter(wanted).toList());
    }

    /** Reads every column, _ROW_ID and _SEQUENCE_NUMBER from a table that tracks rows. */
    static void readLineage(FileStoreTable table, String output) throws Exception {
        readAs(table, SpecialFields.rowTypeWithRowTracking(table.rowType()), output);
    }

    static void readAs(FileStoreTable table, RowType type, String output) throws Exception {
        var builder = table.newReadBuilder().withReadType(type);
        Rows.save(output, type, Rows.collect(builder.newRead().createReader(builder.newScan().plan()), type));
    }

    static void readSystemTables(FileStoreTable table) throws Exception {
        for (String name : List.of("table_indexes", "partitions", "files", "snapshots")) {
            var builder = SystemTableLoader.load(name, table).newReadBuilder();
            builder.newRead().createReader(builder.newScan().plan()).forEachRemaining(row -> {});
        }
    }
}
