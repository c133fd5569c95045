package tandemq;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.ResourceAllocationException;
import javax.jms.Session;
import javax.jms.Topic;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.Test;

/** Limits on queues, producer windows, and subscribers that fall behind. */
public class FlowControlTest extends JmsCase {
    /** A queue of policies.conf is full with about ten of these. */
    private static final String LARGE = "x".repeat(10 * 1024);
    private static final int TOO_MANY = 40;

    private final Queue holding = new ActiveMQQueue("hold." + id);
    private final AtomicInteger sent = new AtomicInteger();

    private Future<?> flood(Session through, int deliveryMode) throws JMSException {
        MessageProducer sender = through.createProducer(holding);
        sender.setDeliveryMode(deliveryMode);
        return inBackground(() -> {
            for (; sent.get() < TOO_MANY; sent.incrementAndGet())
                sender.send(through.createTextMessage(sent.get() + LARGE));
            return null;
        });
    }

    /** The producer may lead the consumer by the queue's limit and its own window, and no more. */
    private void checkHeldBack(Future<?> flooding, Session receiver) throws Exception {
        waitUntil("the queue to fill", () -> sent.get() >= 5 || flooding.isDone());
        MessageConsumer consumer = receiver.createConsumer(holding);
        List<String> numbers = new ArrayList<>();
        for (int i = 0; i < TOO_MANY; i++) {
            send(queue, "another queue still works");
            assertTrue(sent + " sent, " + i + " received", sent.get() <= i + 20);
            numbers.add(body(receive(consumer)).replace(LARGE, ""));
        }
        flooding.get();
        /* ActiveMQ lets a send overtake those that it holds. */
        assertEquals(Rig.differs(List.of(numbered(TOO_MANY)), numbers), numbers);
        assertEquals(Set.of(numbered(TOO_MANY)), new HashSet<>(numbers));
    }

    @Test
    public void aFullQueueHoldsItsProducerUntilThereIsRoom() throws Exception {
        checkHeldBack(flood(newSession(Session.AUTO_ACKNOWLEDGE), DeliveryMode.PERSISTENT),
                      newSession(Session.AUTO_ACKNOWLEDGE));
    }

    @Test
    public void aHeldProducersConnectionStillAcknowledges() throws Exception {
        ActiveMQConnection both = connect();
        checkHeldBack(flood(session(both, Session.AUTO_ACKNOWLEDGE), DeliveryMode.PERSISTENT),
                      session(both, Session.AUTO_ACKNOWLEDGE));
    }

    @Test
    public void aWindowHoldsAnAsynchronousProducer() throws Exception {
        ActiveMQConnection both = connect("jms.useAsyncSend=true", "jms.producerWindowSize=30000");
        checkHeldBack(flood(session(both, Session.AUTO_ACKNOWLEDGE), DeliveryMode.PERSISTENT),
                      session(both, Session.AUTO_ACKNOWLEDGE));
    }

    @Test
    public void aSmallWindowNeverRunsDry() throws Exception {
        MessageConsumer subscriber = consumer(topic);
        Session windowed =
            newSession(Session.AUTO_ACKNOWLEDGE, "jms.useAsyncSend=true", "jms.producerWindowSize=4000");
        send(windowed, topic, numbered(500));
        expect(subscriber, numbered(500));
    }

    @Test
    public void aPolicyRefusesSendsUntilTheQueueDrains() throws Exception {
        Queue refusing = new ActiveMQQueue("refuse." + id);
        assertThrows(ResourceAllocationException.class, () -> {
            for (; sent.get() < TOO_MANY; sent.incrementAndGet())
                send(refusing, sent.get() + LARGE);
        });
        MessageConsumer consumer = session.createConsumer(refusing);
        for (int i = 0; i < sent.get(); i++)
            expect(consumer, i + LARGE);
        expectOnly(consumer, refusing);
    }

    @Test
    @OnlyTandemQ("ActiveMQ cannot drop a queue's oldest messages")
    public void aPolicyKeepsOnlyTheNewestAndLaterSectionsRefineIt() throws Exception {
        Queue ring = new ActiveMQQueue("ring." + id);
        Queue shortRing = new ActiveMQQueue("ring.short." + id);
        send(ring, numbered(6));
        send(shortRing, numbered(6));
        /* Trimming can lag behind the sends while other tests keep the broker busy. */
        waitUntil("the trimming",
                  () -> browse(ring, null).size() <= 3 && browse(shortRing, null).size() <= 1);
        assertEquals(List.of("3", "4", "5"), browse(ring, null));
        assertEquals(List.of("5"), browse(shortRing, null));
    }

    @Test
    @OnlyTandemQ("ActiveMQ needs a plug-in to cap the time to live")
    public void aPolicyCapsTheTimeToLive() throws Exception {
        Queue brief = new ActiveMQQueue("brief." + id);
        send(brief, "for ever");
        sendExpiring(brief, "for an hour", 3_600_000);
        assertEquals(List.of("for an hour", "for ever"), receiveSorted(deadLetters(), 2));
    }

    @Test
    public void aSubscriberPastItsBacklogLosesItsOldestMessagesAlone() throws Exception {
        Topic lossy = new ActiveMQTopic("lossy." + id);
        MessageConsumer slow = consumer(lossy, prefetch(1));
        MessageConsumer quick = consumer(lossy);
        for (int i = 0; i < 300; i++) {
            producer.send(lossy, text(i + LARGE), DeliveryMode.NON_PERSISTENT, 4, 0);
            expect(quick, i + LARGE);
        }
        send(lossy, MARKER);
        List<String> kept = receiveUntilMarker(slow);
        assertTrue(kept.size() + " kept", kept.size() > 50 && kept.size() < 150);
        assertEquals(299 + LARGE, kept.get(kept.size() - 1));
    }
}
