import java.util.BitSet;
import java.util.concurrent.locks.LockSupport;

/** Sends every Nth serial of a run with N producers, within its window. */
final class Producer implements Route.Outcomes {
    private static final int LEAD_CHECK_EVERY = 64;
    private static final long LEAD_PAUSE_NANOS = 1_000_000;

    // Read these once run() has returned.
    final Latencies latencies = new Latencies();
    final BitSet confirmedSerials = new BitSet();
    long lastNanos;

    volatile long confirmed;

    private final Load load;
    private final Plan plan;
    private final Bodies bodies;
    private final Window window;
    private final Route.Sender sender;

    Producer(Load load, Plan plan, Route route) throws Exception {
        this.load = load;
        this.plan = plan;
        bodies = new Bodies(plan);
        window = new Window(plan.inFlight());
        sender = route.sender(this);
    }

    /** Returns once the time is up and all its sends are confirmed. */
    void run(long firstSerial) throws Exception {
        latencies.clear();
        for (long number = 0;; number++) {
            long serial = firstSerial + number * plan.producers();
            if (number % LEAD_CHECK_EVERY == 0)
                while (load.isFarAhead() && load.isOpenAt(System.nanoTime()))
                    LockSupport.parkNanos(LEAD_PAUSE_NANOS);
            window.awaitRoom();
            if (!awaitTurn(serial))
                break;
            send(serial);
        }
        sender.flush();
        window.awaitEmpty();
    }

    /** Sends the message that tells each subscriber that it has had all, and waits for the confirm. */
    void sendEnd() throws Exception {
        send(Bodies.END);
        sender.flush();
        window.awaitEmpty();
    }

    private void send(long serial) throws Exception {
        window.take();
        sender.send(bodies.stamp(serial), serial);
    }

    private boolean awaitTurn(long serial) {
        if (plan.rate() > 0) {
            long due = load.dueNanos(serial);
            if (!load.isOpenAt(due))
                return false;
            for (long early = due - System.nanoTime(); early > 0; early = due - System.nanoTime())
                LockSupport.parkNanos(early);
        }
        return load.isOpenAt(System.nanoTime());
    }

    @Override
    public synchronized void confirmed(long serial) {
        if (serial != Bodies.END) {
            lastNanos = System.nanoTime();
            if (plan.rate() > 0)
                latencies.add(lastNanos - load.dueNanos(serial));
            confirmedSerials.set(Math.toIntExact(serial));
            confirmed++;
        }
        window.giveBack();
    }

    @Override
    public void failed(Throwable cause) {
        load.fail(cause);
    }
}
