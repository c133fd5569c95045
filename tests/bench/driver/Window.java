import java.util.concurrent.locks.LockSupport;

/**
 * Bounds the unconfirmed sends of one thread. That thread sleeps at a full window until a part of it is free,
 * because waking it for each confirm would cost more than the send that follows.
 */
final class Window {
    private static final int PARTS = 16;

    private final int size;
    private long taken;
    private volatile long returned;
    private volatile long awaited;
    private volatile Thread sleeper;

    Window(int size) {
        this.size = size;
    }

    void awaitRoom() {
        if (taken - returned >= size)
            awaitReturned(taken - size + Math.max(1, size / PARTS));
    }

    void awaitEmpty() {
        awaitReturned(taken);
    }

    void take() {
        taken++;
    }

    /** Any thread may call it, but only one at a time. */
    void giveBack() {
        if (++returned == awaited)
            LockSupport.unpark(sleeper);
    }

    private void awaitReturned(long count) {
        sleeper = Thread.currentThread();
        awaited = count;
        while (returned < count)
            LockSupport.park();
    }
}
