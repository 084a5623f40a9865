import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.paimon.append.dataevolution.DataEvolutionCompactCoordinator;
import org.apache.paimon.data.BinaryString;
import org.apache.paimon.data.Blob;
import org.apache.paimon.data.GenericArray;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.data.InternalArray;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.data.variant.GenericVariant;
import org.apache.paimon.data.variant.Variant;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.types.ArrayType;
import org.apache.paimon.types.DataType;
import org.apache.paimon.types.RowType;

/**
 * Verbs whose rows come and go as JSON objects, in which a blob is text and a variant is its value.
 * A blob may also be given as {"file": PATH}.
 */
class Blobs {
    static void register() {
        Peer.action("append-json", r -> append(r.table(), r.argument(0)));
        Peer.question("read-json", r -> read(r.table(), Request.list(r.argument(0))));
        Peer.question("stream-json", r -> stream(r.table(), r.number(0)));
        Peer.action("compact-blobs", r -> compact(r.table()));
    }

    static void append(FileStoreTable table, JsonNode rows) throws Exception {
        var builder = table.newBatchWriteBuilder();
        try (var write = builder.newWrite();
                var commit = builder.newCommit()) {
            write.withIOManager(Peer.SPILL);
            for (var row : rows) {
                write.write((InternalRow) fromJson(row, table.rowType()));
            }
            commit.commit(write.prepareCommit());
        }
    }

    /** Without names it reads all columns. */
    static List<Object> read(FileStoreTable table, List<String> names) throws Exception {
        RowType type = names.isEmpty() ? table.rowType() : table.rowType().project(names);
        var builder = table.newReadBuilder().withReadType(type);
        List<Object> rows = new ArrayList<>();
        builder.newRead().createReader(builder.newScan().plan()).forEachRemaining(row -> rows.add(toJson(row, type)));
        return rows;
    }

    /** Returns what a streaming reader gets from a snapshot on, each row with its kind. */
    static List<Object> stream(FileStoreTable table, long from) throws Exception {
        var builder = table.newReadBuilder();
        var scan = builder.newStreamScan();
        scan.restore(from);
        List<Object> rows = new ArrayList<>();
        for (long last = table.snapshotManager().latestSnapshotId(); scan.checkpoint() <= last; ) {
            builder.newRead().createReader(scan.plan()).forEachRemaining(
                    row -> rows.add(List.of(row.getRowKind().shortString(), toJson(row, table.rowType()))));
        }
        return rows;
    }

    static void compact(FileStoreTable table) throws Exception {
        table = table.copy(Map.of("compaction.min.file-num", "2"));
        var snapshot = table.snapshotManager().latestSnapshot();
        Upkeep.runTasks(table, snapshot, new DataEvolutionCompactCoordinator(table, true, false, snapshot).plan());
    }

    private static Object fromJson(JsonNode json, DataType type) {
        if (json == null || json.isNull()) {
            return null;
        }
        if (type instanceof RowType row) {
            return GenericRow.of(row.getFields().stream().map(f -> fromJson(json.get(f.name()), f.type())).toArray());
        }
        if (type instanceof ArrayType array) {
            List<Object> items = new ArrayList<>();
            json.forEach(item -> items.add(fromJson(item, array.getElementType())));
            return new GenericArray(items.toArray());
        }
        return switch (type.getTypeRoot()) {
            case BIGINT -> json.asLong();
            case VARCHAR -> BinaryString.fromString(json.asText());
            case VARIANT -> GenericVariant.fromJson(json.toString());
            case BLOB -> json.isObject() ? Blob.fromLocal(json.get("file").asText()) : Blob.fromData(json.asText().getBytes());
            default -> throw new IllegalArgumentException(type.toString());
        };
    }

    private static Object toJson(Object value, DataType type) {
        if (value instanceof InternalRow row && type instanceof RowType fields) {
            var object = new LinkedHashMap<String, Object>();
            for (int i = 0; i < fields.getFieldCount(); i++) {
                DataType child = fields.getTypeAt(i);
                object.put(fields.getFieldNames().get(i), toJson(InternalRow.createFieldGetter(child, i).getFieldOrNull(row), child));
            }
            return object;
        }
        if (value instanceof InternalArray array) {
            DataType element = ((ArrayType) type).getElementType();
            List<Object> items = new ArrayList<>();
            for (int i = 0; i < array.size(); i++) {
                items.add(toJson(InternalArray.createElementGetter(element).getElementOrNull(array, i), element));
            }
            return items;
        }
        if (value instanceof Variant variant) {
            return parse(variant.toJson());
        }
        if (value instanceof Blob blob) {
            return new String(blob.toData());
        }
        return value instanceof BinaryString ? value.toString() : value;
    }

    private static JsonNode parse(String json) {
        try {
            return Peer.JSON.readTree(json);
        } catch (java.io.IOException e) {
            throw new java.io.UncheckedIOException(e);
        }
    }
}
