import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.BooleanSupplier;

/** The course of a plan's runs, which is the same for every client and broker. */
final class Load {
    /** Producers pause this far ahead of a subscriber, so that a run measures a flow and not a backlog. */
    private static final long LEAD_MAX = 10_000;
    private static final long STALL_SECONDS = 60;
    private static final long POLL_MILLIS = 20;

    private final Plan plan;
    private final List<Producer> producers = new ArrayList<>();
    private final List<Inbox> inboxes = new ArrayList<>();
    private final CompletableFuture<Void> failure = new CompletableFuture<>();
    /** One for each producer. They outlive a run, so that their CPU time can be read after it. */
    private final List<ExecutorService> threads = new ArrayList<>();
    private final BitSet confirmedSerials = new BitSet();
    private volatile long firstSerial;
    private volatile long startedNanos;
    private volatile long durationNanos;

    Load(Plan plan, Route route) throws Exception {
        this.plan = plan;
        for (int i = 0; i < plan.subscribers(); i++) {
            inboxes.add(new Inbox(this, plan));
            route.subscribe(i, inboxes.get(i));
        }
        for (int i = 0; i < plan.producers(); i++) {
            producers.add(new Producer(this, plan, route));
            threads.add(Executors.newSingleThreadExecutor());
        }
    }

    /** Gives the keys of `tandemq bench --json`. Throws unless each subscriber got each message once. */
    Map<String, Object> run(double seconds) throws Exception {
        int earlier = confirmedSerials.cardinality();
        inboxes.forEach(Inbox::begin);
        firstSerial = confirmedSerials.length();
        durationNanos = (long)(seconds * 1e9);
        startedNanos = System.nanoTime();
        List<Future<?>> sending = new ArrayList<>();
        for (int i = 0; i < producers.size(); i++) {
            int index = i;
            sending.add(start(index, () -> producers.get(index).run(firstSerial + index)));
        }
        await(() -> sending.stream().allMatch(Future::isDone));
        Future<?> ending = start(0, producers.get(0)::sendEnd);
        await(() -> ending.isDone() && inboxes.stream().allMatch(inbox -> inbox.ended));
        producers.forEach(producer -> confirmedSerials.or(producer.confirmedSerials));
        int messages = confirmedSerials.cardinality() - earlier;
        if (messages == 0)
            throw new IllegalStateException("nothing was sent in the time given");
        inboxes.forEach(inbox -> inbox.verify(confirmedSerials));
        return result(messages);
    }

    void close() {
        threads.forEach(ExecutorService::shutdown);
    }

    private Map<String, Object> result(long messages) {
        long lastConfirm = producers.stream().mapToLong(p -> p.lastNanos).max().orElseThrow();
        long lastDelivery = inboxes.stream().mapToLong(i -> i.lastNanos).max().orElseThrow();
        double seconds = (Math.max(lastConfirm, lastDelivery) - startedNanos) / 1e9;
        Map<String, Object> result = new HashMap<>();
        result.put("messages", messages);
        result.put("seconds", seconds);
        result.put("messages_per_second", messages / seconds);
        result.put("confirm_latency_ms",
                   Latencies.percentiles(producers.stream().map(p -> p.latencies).toList()));
        result.put("delivery_latency_ms",
                   Latencies.percentiles(inboxes.stream().map(i -> i.latencies).toList()));
        return result;
    }

    private Future<?> start(int producer, Action work) {
        return threads.get(producer).submit(() -> {
            try {
                work.run();
            } catch (Throwable e) {
                fail(e);
            }
        });
    }

    /** Throws at the first failure of any thread, or once nothing has moved for too long. */
    private void await(BooleanSupplier condition) throws InterruptedException, ExecutionException {
        long progress = -1;
        long movedNanos = 0;
        while (!condition.getAsBoolean() || failure.isDone()) {
            long latest = confirmed() + received();
            if (latest != progress) {
                progress = latest;
                movedNanos = System.nanoTime();
            }
            if (System.nanoTime() - movedNanos > TimeUnit.SECONDS.toNanos(STALL_SECONDS))
                fail(new TimeoutException("stalled with " + confirmed() + " confirmed, " + received() +
                                          " received"));
            if (failure.isDone())
                failure.get();
            Thread.sleep(POLL_MILLIS);
        }
    }

    void fail(Throwable cause) {
        failure.completeExceptionally(cause);
    }

    long dueNanos(long serial) {
        return startedNanos + (serial - firstSerial) * 1_000_000_000L / plan.rate();
    }

    boolean isOpenAt(long nanos) {
        return nanos - startedNanos < durationNanos && !failure.isDone();
    }

    boolean isFarAhead() {
        return confirmed() - received() > LEAD_MAX;
    }

    private long confirmed() {
        long sum = 0;
        for (Producer producer : producers)
            sum += producer.confirmed;
        return sum;
    }

    /** By the subscriber that is furthest behind. */
    private long received() {
        long least = Long.MAX_VALUE;
        for (Inbox inbox : inboxes)
            least = Math.min(least, inbox.received);
        return least;
    }
}
