import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.BooleanSupplier;

/** The course of one run, which is the same for every client and broker. */
final class Load {
    /** Producers pause this far ahead of a subscriber, so that a run measures a flow and not a backlog. */
    private static final long LEAD_MAX = 10_000;
    private static final long STALL_SECONDS = 60;
    private static final long POLL_MILLIS = 20;

    private final Plan plan;
    private final List<Producer> producers = new ArrayList<>();
    private final List<Inbox> inboxes = new ArrayList<>();
    private final CompletableFuture<Void> failure = new CompletableFuture<>();
    private volatile long startedNanos;

    Load(Plan plan, Route route) throws Exception {
        this.plan = plan;
        for (int i = 0; i < plan.subscribers(); i++) {
            inboxes.add(new Inbox(this, plan));
            route.subscribe(i, inboxes.get(i));
        }
        for (int i = 0; i < plan.producers(); i++)
            producers.add(new Producer(this, plan, i, route));
    }

    /** Gives the keys of `tandemq bench --json`. Throws unless each subscriber got each message once. */
    Map<String, Object> run() throws Exception {
        startedNanos = System.nanoTime();
        List<Thread> sending = producers.stream().map(producer -> start(producer::run)).toList();
        await(() -> sending.stream().noneMatch(Thread::isAlive));
        Thread ending = start(producers.get(0)::sendEnd);
        await(() -> !ending.isAlive() && inboxes.stream().allMatch(inbox -> inbox.ended));
        BitSet confirmed = new BitSet();
        producers.forEach(producer -> confirmed.or(producer.confirmedSerials));
        if (confirmed.isEmpty())
            throw new IllegalStateException("nothing was sent in the time given");
        inboxes.forEach(inbox -> inbox.verify(confirmed));
        return result(confirmed.cardinality());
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

    private Thread start(Action work) {
        Thread thread = new Thread(() -> {
            try {
                work.run();
            } catch (Throwable e) {
                fail(e);
            }
        });
        thread.start();
        return thread;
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
        return startedNanos + serial * 1_000_000_000L / plan.rate();
    }

    boolean isOpenAt(long nanos) {
        return nanos - startedNanos < plan.seconds() * 1e9 && !failure.isDone();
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
