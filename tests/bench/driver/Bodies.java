import java.nio.ByteBuffer;
import java.util.SplittableRandom;

/** A ring of random bodies. Each use stamps one with a serial at its start, and the complement at its end. */
final class Bodies {
    /** The serial of the message that follows all others. */
    static final long END = Long.MAX_VALUE;

    private static final int RING_MIN = 256;

    private final ByteBuffer[] ring;
    private int next;

    /** The ring is twice the window, so a body is long confirmed when its turn comes again. */
    Bodies(Plan plan) {
        SplittableRandom random = new SplittableRandom();
        ring = new ByteBuffer[Math.max(RING_MIN, 2 * plan.inFlight())];
        for (int i = 0; i < ring.length; i++) {
            ring[i] = ByteBuffer.allocate(plan.size());
            random.nextBytes(ring[i].array());
        }
    }

    byte[] stamp(long serial) {
        ByteBuffer body = ring[next];
        next = (next + 1) % ring.length;
        return body.putLong(0, serial).putLong(body.capacity() - Long.BYTES, ~serial).array();
    }

    /** Negative if the body is not one of this size with a whole stamp. */
    static long serialOf(byte[] body, long length, int size) {
        if (length != size)
            return -1;
        ByteBuffer buffer = ByteBuffer.wrap(body);
        long serial = buffer.getLong(0);
        return buffer.getLong(size - Long.BYTES) == ~serial ? serial : -1;
    }
}
