import org.apache.paimon.data.InternalRow;
import org.apache.paimon.fs.Path;
import org.apache.paimon.fs.local.LocalFileIO;
import org.apache.paimon.table.FileStoreTableFactory;
import org.apache.paimon.table.source.ReadBuilder;
import org.apache.paimon.table.source.Split;

/**
 * Reads a table with Paimon's Java library, and prints the seconds of the last of three reads, by which
 * time the JVM has compiled its code. The arguments are the table's folder and the number of its rows.
 */
class ScanPaimon {
    public static void main(String[] arguments) {
        double seconds = 0;
        for (int turn = 0; turn < 3; turn++) {
            long start = System.nanoTime();
            var builder = FileStoreTableFactory.create(LocalFileIO.create(), new Path(arguments[0])).newReadBuilder();
            long rows = builder.newScan().plan().splits().parallelStream().mapToLong(split -> count(builder, split)).sum();
            seconds = (System.nanoTime() - start) / 1e9;
            if (rows != Long.parseLong(arguments[1])) {
                throw new IllegalStateException("the table has " + rows + " rows");
            }
        }
        System.out.println(seconds);
    }

    /** The reader decodes all columns of a row, whether or not they are looked at. */
    static long count(ReadBuilder builder, Split split) {
        long[] rows = {0};
        try {
            builder.newRead().createReader(split).forEachRemaining((InternalRow row) -> rows[0]++);
        } catch (java.io.IOException e) {
            throw new java.io.UncheckedIOException(e);
        }
        return rows[0];
    }
}
