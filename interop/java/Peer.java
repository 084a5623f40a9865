import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.apache.paimon.CoreOptions;
import org.apache.paimon.Snapshot;
import org.apache.paimon.append.dataevolution.DataEvolutionCompactCoordinator;
import org.apache.paimon.append.dataevolution.DataEvolutionCompactTask;
import org.apache.paimon.append.dataevolution.DataEvolutionCompactionCommitPreparation;
import org.apache.paimon.append.dataevolution.DataEvolutionDeletionVectorMaterializeCoordinator;
import org.apache.paimon.append.dataevolution.DataEvolutionRowIdReassigner;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.data.serializer.InternalRowSerializer;
import org.apache.paimon.format.FileFormat;
import org.apache.paimon.format.FormatReaderContext;
import org.apache.paimon.fs.Path;
import org.apache.paimon.fs.local.LocalFileIO;
import org.apache.paimon.operation.LocalOrphanFilesClean;
import org.apache.paimon.options.ExpireConfig;
import org.apache.paimon.options.Options;
import org.apache.paimon.predicate.PredicateBuilder;
import org.apache.paimon.reader.RecordReader;
import org.apache.paimon.schema.SchemaValidation;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.FileStoreTableFactory;
import org.apache.paimon.table.sink.BatchWriteBuilder;
import org.apache.paimon.table.sink.CommitMessage;
import org.apache.paimon.table.sink.CommitMessageImpl;
import org.apache.paimon.table.sink.TableCommitImpl;
import org.apache.paimon.table.system.SystemTableLoader;
import org.apache.paimon.tag.Tag;
import org.apache.paimon.types.RowType;

/**
 * Paimon's Java library, for the tests. A line of input is a verb, a table's folder and more words, parted by tabs.
 * The answer is a line with "ok" or the exception. Rows and values come and go in Parquet files.
 */
class Peer {
    static final LocalFileIO FILES = LocalFileIO.create();
    static final FileFormat PARQUET = FileFormat.fromIdentifier("parquet", new Options());

    public static void main(String[] arguments) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split("\t", -1);
            try {
                var table = FileStoreTableFactory.create(FILES, new Path(words[1]));
                switch (words[0]) {
                    case "read" -> read(table, words[2], words[3], words[4], words[5]);
                    case "append" -> write(table.newBatchWriteBuilder(), table.rowType(), words[2]);
                    case "overwrite" -> write(table.newBatchWriteBuilder().withOverwrite(), table.rowType(), words[2]);
                    case "update-child" -> updateChild(table, words[2], words[3]);
                    case "compact" -> compact(table);
                    case "materialize" -> materialize(table);
                    case "expire" -> expire(table, Integer.parseInt(words[2]));
                    case "remove-orphans" -> new LocalOrphanFilesClean(table, Long.MAX_VALUE).clean();
                    case "reassign" -> new DataEvolutionRowIdReassigner(table).reassign();
                    case "rollback" -> table.rollbackTo(Long.parseLong(words[2]));
                    case "rollback-as-latest" -> commit(table, c -> c.rollbackToAsLatest(tagOf(table, words[2])));
                    case "truncate" -> commit(table, TableCommitImpl::truncateTable);
                    case "drop-partition" -> commit(table, c -> c.truncatePartitions(List.of(Map.of("p", words[2]))));
                    case "compact-manifests" -> commit(table, TableCommitImpl::compactManifests);
                    case "read-system-tables" -> readSystemTables(table);
                    case "validate" -> validate(table);
                    case "list-options" -> listOptions(words[2]);
                    default -> throw new IllegalArgumentException(words[0]);
                }
                System.out.println("ok");
            } catch (Exception e) {
                e.printStackTrace();
                System.out.println(e.toString().replace('\n', ' '));
            }
        }
    }

    /** With a column, reads only the rows whose value there is the one in the operand's file, which may be NULL. */
    static void read(FileStoreTable table, String output, String version, String column, String operand)
            throws Exception {
        if (!version.isEmpty()) {
            table = table.copy(Map.of("scan.snapshot-id", version));
        }
        RowType type = table.rowType();
        var builder = table.newReadBuilder();
        java.util.function.Predicate<InternalRow> wanted = row -> true;
        if (!column.isEmpty()) {
            int index = type.getFieldIndex(column);
            var row = load(operand, type.project(column)).get(0);
            Object value = InternalRow.createFieldGetter(type.getTypeAt(index).copy(true), 0).getFieldOrNull(row);
            var predicates = new PredicateBuilder(type);
            var filter = value == null ? predicates.isNull(index) : predicates.equal(index, value);
            builder = builder.withFilter(filter);
            wanted = filter::test; // a scan's filter only prunes
        }
        var rows = collect(builder.newRead().createReader(builder.newScan().plan()), type);
        try (var out = FILES.newOutputStream(new Path(output), true);
                var writer = PARQUET.createWriterFactory(type).create(out, "zstd")) {
            for (var row : rows.stream().filter(wanted).toList()) {
                writer.addElement(row);
            }
        }
    }

    static void write(BatchWriteBuilder builder, RowType type, String file) throws Exception {
        try (var write = builder.newWrite();
                var commit = builder.newCommit()) {
            for (var row : load(file, type)) {
                write.write(row);
            }
            commit.commit(write.prepareCommit());
        }
    }

    static void compact(FileStoreTable table) throws Exception {
        table = table.copy(Map.of("compaction.min.file-num", "2"));
        var snapshot = table.snapshotManager().latestSnapshot();
        runTasks(table, snapshot, new DataEvolutionCompactCoordinator(table, false, false, snapshot).plan());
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

    /** Replaces one child, such as "s.x", in the rows from id 0 on. */
    static void updateChild(FileStoreTable table, String path, String file) throws Exception {
        RowType type = table.rowType().projectByPaths(List.of(path));
        var builder = table.newBatchWriteBuilder();
        try (var write = builder.newWrite().withWriteType(type);
                var commit = builder.newCommit()) {
            for (var row : load(file, type)) {
                write.write(row);
            }
            var messages = write.prepareCommit();
            for (var message : messages) {
                ((CommitMessageImpl) message).newFilesIncrement().newFiles().replaceAll(f -> f.assignFirstRowId(0));
            }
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

    static void readSystemTables(FileStoreTable table) throws Exception {
        for (String name : List.of("table_indexes", "partitions", "files", "snapshots")) {
            var builder = SystemTableLoader.load(name, table).newReadBuilder();
            builder.newRead().createReader(builder.newScan().plan()).forEachRemaining(row -> {});
        }
    }

    /** Paimon parses most options only when it needs them, so this asks for each. */
    static void validate(FileStoreTable table) {
        SchemaValidation.validateTableSchema(table.schema());
        CoreOptions.getOptions().forEach(table.coreOptions().toConfiguration()::get);
    }

    static void listOptions(String output) throws Exception {
        Files.write(Paths.get(output), CoreOptions.getOptions().stream().map(option -> option.key()).toList());
    }

    static List<InternalRow> load(String file, RowType type) throws Exception {
        var path = new Path(file);
        var context = new FormatReaderContext(FILES, path, FILES.getFileSize(path), null, null);
        return collect(PARQUET.createReaderFactory(type, type, null).createReader(context), type);
    }

    static List<InternalRow> collect(RecordReader<InternalRow> reader, RowType type) throws Exception {
        var serializer = new InternalRowSerializer(type);
        List<InternalRow> rows = new ArrayList<>();
        reader.forEachRemaining(row -> rows.add(serializer.toBinaryRow(row).copy()));
        return rows;
    }
}
