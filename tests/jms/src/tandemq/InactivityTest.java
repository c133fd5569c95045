package tandemq;

import static org.junit.Assert.assertNotNull;
import static org.junit.Assert.assertTrue;

import org.apache.activemq.command.Command;
import org.apache.activemq.command.KeepAliveInfo;
import org.junit.Test;

/** The inactivity monitor. */
public class InactivityTest extends JmsCase {
    private static final long PERIOD_MS = 2000;

    @Test
    public void aSilentClientIsPingedThenDroppedAndItsMessageGoesToAnother() throws Exception {
        send(queue, "held");
        try (RawClient silent = new RawClient(id, PERIOD_MS)) {
            long lastSpoken = System.nanoTime();
            silent.subscribe(queue, 1);
            int pings = 0;
            for (Command command = silent.read(); command != null; command = silent.read())
                pings += command instanceof KeepAliveInfo ? 1 : 0;
            assertTrue("dropped early", System.nanoTime() - lastSpoken >= PERIOD_MS * 1_000_000);
            assertTrue("no ping", pings > 0);
        }
        expectDelivery(consumer(queue), "held", 2);
    }

    @Test
    public void aClientThatOnlyPingsStaysConnected() throws Exception {
        try (RawClient idle = new RawClient(id, PERIOD_MS)) {
            for (long start = System.nanoTime(); System.nanoTime() - start < 2 * PERIOD_MS * 1_000_000;) {
                idle.write(new KeepAliveInfo());
                assertNotNull("dropped", idle.read());
            }
            idle.subscribe(queue, 1);
        }
    }

    @Test
    public void aPingThatAsksForAnAnswerGetsOne() throws Exception {
        try (RawClient client = new RawClient(id, 0)) {
            KeepAliveInfo ping = new KeepAliveInfo();
            ping.setResponseRequired(true);
            client.write(ping);
            Command answer = client.read();
            while (answer != null && !(answer instanceof KeepAliveInfo))
                answer = client.read();
            assertNotNull(answer);
        }
    }
}
