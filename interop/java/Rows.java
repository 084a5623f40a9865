import java.util.ArrayList;
import java.util.List;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.data.serializer.InternalRowSerializer;
import org.apache.paimon.format.FileFormat;
import org.apache.paimon.format.FormatReaderContext;
import org.apache.paimon.fs.Path;
import org.apache.paimon.options.Options;
import org.apache.paimon.reader.RecordReader;
import org.apache.paimon.types.DataField;
import org.apache.paimon.types.DataTypes;
import org.apache.paimon.types.RowKind;
import org.apache.paimon.types.RowType;

/** The Parquet files in which rows come from a test and go back to it. */
class Rows {
    /** An optional column of a file to write: 0 inserts, 1 and 2 are the halves of an update, and 3 deletes. */
    static final String KIND = "_kind";

    private static final FileFormat PARQUET = FileFormat.fromIdentifier("parquet", new Options());

    /** A column that the file lacks is NULL. Each row has the kind that the column {@link #KIND} gives it. */
    static List<InternalRow> load(String file, RowType type) throws Exception {
        var rows = collect(open(file, type), type);
        var kindType = RowType.of(new DataField(type.getFieldCount(), KIND, DataTypes.TINYINT()));
        var kinds = collect(open(file, kindType), kindType);
        for (int i = 0; i < rows.size(); i++) {
            if (!kinds.get(i).isNullAt(0)) {
                rows.get(i).setRowKind(RowKind.fromByteValue(kinds.get(i).getByte(0)));
            }
        }
        return rows;
    }

    static void save(String file, RowType type, List<InternalRow> rows) throws Exception {
        try (var out = Peer.FILES.newOutputStream(new Path(file), true);
                var writer = PARQUET.createWriterFactory(type).create(out, "zstd")) {
            for (var row : rows) {
                writer.addElement(row);
            }
        }
    }

    static List<InternalRow> collect(RecordReader<InternalRow> reader, RowType type) throws Exception {
        var serializer = new InternalRowSerializer(type);
        List<InternalRow> rows = new ArrayList<>();
        reader.forEachRemaining(row -> rows.add(serializer.toBinaryRow(row).copy()));
        return rows;
    }

    private static RecordReader<InternalRow> open(String file, RowType type) throws Exception {
        var path = new Path(file);
        var context = new FormatReaderContext(Peer.FILES, path, Peer.FILES.getFileSize(path), null, null);
        return PARQUET.createReaderFactory(type, type, null).createReader(context);
    }
}
