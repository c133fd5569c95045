import java.util.BitSet;

/** One subscriber's account of what has arrived. Its client calls it from one thread at a time. */
final class Inbox {
    final Latencies latencies = new Latencies();
    volatile long received;
    volatile boolean ended;
    long lastNanos; // read it once `ended` is set

    private final Load load;
    private final Plan plan;
    private final int ackEvery;
    private final BitSet seen = new BitSet();

    Inbox(Load load, Plan plan) {
        this.load = load;
        this.plan = plan;
        ackEvery = plan.ackEvery();
    }

    /** Call it before each run. */
    void begin() {
        latencies.clear();
        ended = false;
    }

    /** `acknowledge` covers this message and all before it. */
    void accept(byte[] body, long length, Action acknowledge) {
        try {
            long serial = Bodies.serialOf(body, length, plan.size());
            if (serial != Bodies.END)
                count(serial);
            if (serial == Bodies.END || received % ackEvery == 0)
                acknowledge.run();
            if (serial == Bodies.END)
                ended = true;
        } catch (Exception e) {
            failed(e);
        }
    }

    void failed(Throwable cause) {
        load.fail(cause);
    }

    private void count(long serial) {
        if (serial < 0 || serial > Integer.MAX_VALUE)
            throw new IllegalStateException("a message arrived damaged");
        if (seen.get((int)serial))
            throw new IllegalStateException("message " + serial + " arrived twice");
        seen.set((int)serial);
        lastNanos = System.nanoTime();
        if (plan.rate() > 0)
            latencies.add(lastNanos - load.dueNanos(serial));
        received++;
    }

    /** Call it once `ended` is set. */
    void verify(BitSet confirmed) {
        BitSet wrong = (BitSet)seen.clone();
        wrong.xor(confirmed);
        int first = wrong.nextSetBit(0);
        if (first >= 0)
            throw new IllegalStateException(
                "message " + first + (seen.get(first) ? " arrived without a confirm" : " never arrived"));
    }
}
