package tandemq;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertTrue;

import java.nio.charset.StandardCharsets;
import javax.jms.BytesMessage;
import javax.jms.DeliveryMode;
import javax.jms.MessageConsumer;
import org.junit.Test;

/** Backlogs far beyond the broker's memory limit of 16 MiB. */
@OnlyTandemQ("these measure TandemQ's process; ActiveMQ's selectors also stall behind 200 messages")
public class ScenarioTest extends JmsCase {
    private static final long MIB = 1 << 20;
    private static final long MEMORY_MAX = 100 * MIB;

    /** A sanitizer's own memory hides the broker's. */
    private static void assertMemoryBounded() throws Exception {
        assertTrue("a peak of " + Rig.peakMemory() / MIB + " MiB",
                   Rig.IS_SANITIZED || Rig.peakMemory() < MEMORY_MAX);
    }

    /** The quick share has an eighth of them. */
    @Test
    public void aSelectorFindsItsOnlyMatchBehindAMillionMessages() throws Exception {
        byte[] lines = ("x".repeat(99) + "\n")
                           .repeat(Rig.IS_FULL && !Rig.IS_SANITIZED ? 1_000_000 : 125_000)
                           .getBytes(StandardCharsets.UTF_8);
        Rig.tandemq(lines, "send", "queue:" + id, "--property=test=another");
        send(queue, "the match");
        MessageConsumer consumer = session.createConsumer(queue, mine());
        expectOnly(consumer, queue, "the match");
        assertMemoryBounded();
        consumer.close();
        connection.destroyDestination(queue);
    }

    @Test
    public void aSubscriberThatStopsReadingHarmsNobodyAndIsNamed() throws Exception {
        try (RawClient stalled = new RawClient(id, 0)) {
            stalled.subscribe(topic, Short.MAX_VALUE);
            MessageConsumer quick = consumer(topic);
            MessageConsumer elsewhere = consumer(queue);
            int size = Rig.IS_SANITIZED ? 20_000 : 100_000;
            BytesMessage large = session.createBytesMessage();
            large.writeBytes(new byte[size]);
            for (int round = 0; round < 12; round++) {
                for (int i = 0; i < 100; i++)
                    producer.send(topic, large, DeliveryMode.NON_PERSISTENT, 4, 0);
                for (int i = 0; i < 100; i++)
                    assertEquals(size, ((BytesMessage)receive(quick)).getBodyLength());
                expectOnly(elsewhere, queue);
            }
            assertMemoryBounded();
            waitUntil("the status to name it",
                      ()
                          -> Rig.tandemq("", "status", "--json")
                                 .matches("(?s).*slow_subscribers[^\\]]*" + id + ".*"));
        }
    }
}
