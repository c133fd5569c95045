package tandemq;

import static org.junit.Assert.assertTrue;

import java.util.concurrent.Callable;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.Rule;
import org.junit.rules.Timeout;

/** What all tests share. They run side by side, so each keeps to destinations that contain its `id`. */
public abstract class Case {
    static final long PATIENCE_MS = Long.getLong("patience", 60) * 1000;

    private static final AtomicInteger serial = new AtomicInteger();

    @Rule public final Timeout timeout = Timeout.millis(2 * PATIENCE_MS);

    final String id = getClass().getSimpleName() + serial.incrementAndGet() + "x";

    static void waitUntil(String what, Callable<Boolean> condition) throws Exception {
        long deadline = System.nanoTime() + PATIENCE_MS * 1_000_000;
        while (!condition.call()) {
            assertTrue("waited in vain for " + what, System.nanoTime() < deadline);
            Thread.sleep(10);
        }
    }

    static <T> Future<T> inBackground(Callable<T> work) {
        FutureTask<T> task = new FutureTask<>(work);
        Thread thread = new Thread(task);
        thread.setDaemon(true);
        thread.start();
        return task;
    }
}
