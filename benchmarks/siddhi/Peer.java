import com.sun.management.OperatingSystemMXBean;
import io.siddhi.core.SiddhiAppRuntime;
import io.siddhi.core.SiddhiManager;
import io.siddhi.core.event.Event;
import io.siddhi.core.stream.input.InputHandler;
import io.siddhi.core.stream.output.StreamCallback;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Siddhi's side of the benchmark: {@code Peer APP EVENTS BATCH_SIZE}.
 *
 * <p>Each line of standard input, "single|batches playback|wall-clock", asks for one round on a new runtime. Each
 * answer is a line: outputs, the sum of their timestamps, then CPU nanoseconds of this thread and of the whole process.
 */
public final class Peer {
    private static final String[] STREAMS = {"A", "B"};

    private record Batch(int stream, Event[] events) {}

    private static final class Tally extends StreamCallback {
        long outputs;
        long timestampSum;

        @Override
        public void receive(Event[] events) {
            outputs += events.length;
            for (Event event : events) {
                timestampSum += event.getTimestamp();
            }
        }
    }

    private final SiddhiManager manager = new SiddhiManager();
    private final String app;
    private final Event[] events;
    private final int[] streams;
    private final List<Batch> batches = new ArrayList<>();

    private Peer(Path appFile, Path eventsFile, int batchSize) throws IOException {
        app = Files.readString(appFile);
        List<String> lines = Files.readAllLines(eventsFile);
        events = new Event[lines.size()];
        streams = new int[lines.size()];
        // Both sides hold one string for each patient, so neither hashes a name twice.
        Map<String, String> patients = new HashMap<>();
        for (int n = 0; n < events.length; n++) {
            String[] cells = lines.get(n).split(" ");
            String patient = patients.computeIfAbsent(cells[2], name -> name);
            streams[n] = List.of(STREAMS).indexOf(cells[0]);
            events[n] = new Event(
                Long.parseLong(cells[1]), new Object[] {patient, Long.valueOf(cells[3]), Integer.valueOf(cells[4])});
        }
        for (int start = 0; start < events.length; start += batchSize) {
            addBatches(start, Math.min(start + batchSize, events.length));
        }
    }

    /** A batch in Siddhi holds one stream. That reorders A and B, which only some queries can bear. */
    private void addBatches(int start, int end) {
        for (int stream = 0; stream < STREAMS.length; stream++) {
            List<Event> ofStream = new ArrayList<>();
            for (int n = start; n < end; n++) {
                if (streams[n] == stream) {
                    ofStream.add(events[n]);
                }
            }
            batches.add(new Batch(stream, ofStream.toArray(new Event[0])));
        }
    }

    private void sendSingly(InputHandler[] inputs) throws InterruptedException {
        for (int n = 0; n < events.length; n++) {
            inputs[streams[n]].send(events[n].getTimestamp(), events[n].getData());
        }
    }

    private void sendBatches(InputHandler[] inputs) throws InterruptedException {
        for (Batch batch : batches) {
            inputs[batch.stream()].send(batch.events());
        }
    }

    private String round(boolean batched, boolean playback) throws InterruptedException {
        SiddhiAppRuntime runtime = manager.createSiddhiAppRuntime(playback ? "@app:playback " + app : app);
        Tally tally = new Tally();
        runtime.addCallback("Out", tally);
        InputHandler[] inputs = {runtime.getInputHandler(STREAMS[0]), runtime.getInputHandler(STREAMS[1])};
        runtime.start();
        System.gc();  // the previous round's garbage is not this round's cost

        var thread = ManagementFactory.getThreadMXBean();
        var process = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
        long processStart = process.getProcessCpuTime();
        long threadStart = thread.getCurrentThreadCpuTime();
        if (batched) {
            sendBatches(inputs);
        } else {
            sendSingly(inputs);
        }
        long threadNanos = thread.getCurrentThreadCpuTime() - threadStart;
        long processNanos = process.getProcessCpuTime() - processStart;

        String answer = tally.outputs + " " + tally.timestampSum + " " + threadNanos + " " + processNanos;
        runtime.shutdown();
        return answer;
    }

    public static void main(String[] arguments) throws IOException, InterruptedException {
        Peer peer = new Peer(Path.of(arguments[0]), Path.of(arguments[1]), Integer.parseInt(arguments[2]));
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
        for (String request; (request = requests.readLine()) != null; ) {
            System.out.println(peer.round(request.startsWith("batches"), request.endsWith("playback")));
        }
        System.exit(0);  // Siddhi's executors would keep the process alive
    }
}
