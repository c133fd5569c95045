import java.util.Arrays;
import java.util.List;
import java.util.Map;

/** Every latency of one thread. A fixed rate makes few enough to keep them all. */
final class Latencies {
    private long[] nanos = new long[1024];
    private int count;

    void add(long latencyNanos) {
        if (count == nanos.length)
            nanos = Arrays.copyOf(nanos, 2 * count);
        nanos[count++] = latencyNanos;
    }

    void clear() {
        count = 0;
    }

    /** Over all the parts, in milliseconds; null if they are empty. */
    static Map<String, Double> percentiles(List<Latencies> parts) {
        long[] all = parts.stream().flatMapToLong(p -> Arrays.stream(p.nanos, 0, p.count)).sorted().toArray();
        if (all.length == 0)
            return null;
        return Map.of("p50", rankMillis(all, 500), "p99", rankMillis(all, 990), "p99.9",
                      rankMillis(all, 999));
    }

    private static double rankMillis(long[] sorted, long perMille) {
        return sorted[(int)((sorted.length * perMille + 999) / 1000) - 1] / 1e6;
    }
}
