import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.fs.local.LocalFileIO;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.ObjectMapper;

/**
 * Paimon's Java library, for the tests. A line of input is a {@link Request} in JSON. The answer is a line of JSON
 * with a "result" or an "error". Rows and values come and go in Parquet files.
 *
 * <p>The arguments name the classes of this folder. One that has verbs adds them in its {@code static void register()}.
 */
class Peer {
    static final LocalFileIO FILES = LocalFileIO.create();
    static final ObjectMapper JSON = new ObjectMapper();
    static final IOManager SPILL = IOManager.create(System.getProperty("java.io.tmpdir"));

    interface Action {
        void run(Request request) throws Exception;
    }

    /** The result is anything that Jackson can write. */
    interface Question {
        Object answer(Request request) throws Exception;
    }

    private static final Map<String, Question> VERBS = new HashMap<>();

    static void question(String verb, Question question) {
        if (VERBS.put(verb, question) != null) {
            throw new IllegalStateException("two classes register the verb " + verb);
        }
    }

    static void action(String verb, Action action) {
        question(verb, request -> {
            action.run(request);
            return null;
        });
    }

    public static void main(String[] classes) throws Exception {
        for (String name : classes) {
            for (var method : Class.forName(name).getDeclaredMethods()) {
                if (method.getName().equals("register")) {
                    method.invoke(null);
                }
            }
        }
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            var answer = new HashMap<String, Object>();
            try {
                var request = new Request(JSON.readTree(line));
                if (!VERBS.containsKey(request.verb())) {
                    throw new IllegalArgumentException("no class registers the verb " + request.verb());
                }
                answer.put("result", VERBS.get(request.verb()).answer(request));
            } catch (Exception | AssertionError | LinkageError e) {
                e.printStackTrace();
                answer.put("error", describe(e));
            }
            System.out.write(JSON.writeValueAsBytes(answer));
            System.out.println();
        }
        System.exit(0); // a writer that a test left open has threads
    }

    private static String describe(Throwable e) {
        return e.getCause() == null ? e.toString() : e + ", caused by " + describe(e.getCause());
    }
}
