package tandemq;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.util.HashSet;
import java.util.List;
import java.util.Set;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.Session;
import org.apache.activemq.ScheduledMessage;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.Test;

/** Delayed and repeating delivery. */
public class ScheduleTest extends JmsCase {
    private static final String DELAY = ScheduledMessage.AMQ_SCHEDULED_DELAY;
    private static final String PERIOD = ScheduledMessage.AMQ_SCHEDULED_PERIOD;
    private static final String REPEAT = ScheduledMessage.AMQ_SCHEDULED_REPEAT;
    private static final String CRON = ScheduledMessage.AMQ_SCHEDULED_CRON;
    private static final Queue SCHEDULED = new ActiveMQQueue("TandemQ.Scheduled");

    /** ActiveMQ rounds the time of sending down to the second. */
    static void assertElapsed(long sinceMs, long delayMs) {
        long early = sinceMs + delayMs - System.currentTimeMillis();
        assertTrue(early + " ms early", early <= Rig.differs(0, 1000));
    }

    @Test
    public void aDelayedMessageComesNoSoonerAndHoldsUpNoOther() throws Exception {
        for (Destination destination : List.<Destination>of(queue, topic)) {
            MessageConsumer consumer = consumer(destination);
            producer.send(destination, text("next year", DELAY, 365 * 86_400_000L));
            expectOnly(consumer, destination);
            long sent = System.currentTimeMillis();
            producer.send(destination, text("soon", DELAY, 400L));
            assertEquals(destination, expect(consumer, "soon").getJMSDestination());
            assertElapsed(sent, 400);
        }
    }

    @Test
    public void aRepeatingMessageComesThatOftenUnderNewIds() throws Exception {
        MessageConsumer consumer = consumer(queue);
        long sent = System.currentTimeMillis();
        producer.send(queue, text("tick", DELAY, 100L, PERIOD, 100L, REPEAT, 2));
        Set<String> ids = new HashSet<>();
        for (int count = 1; count <= 3; count++) {
            assertTrue(ids.add(expectDelivery(consumer, "tick", 1).getJMSMessageID()));
            assertElapsed(sent, 100L * count);
        }
        producer.send(queue, text(MARKER, DELAY, 300L));
        expect(consumer, MARKER);
    }

    @Test
    public void aScheduleInATransactionCountsOnlyOnceCommitted() throws Exception {
        Session transacted = newSession(Session.SESSION_TRANSACTED);
        MessageProducer sender = transacted.createProducer(queue);
        sender.send(text("dropped", DELAY, 1L));
        transacted.rollback();
        sender.send(text("kept", DELAY, 100L));
        transacted.commit();
        MessageConsumer consumer = consumer(queue);
        expect(consumer, "kept");
        expectOnly(consumer, queue);
    }

    @Test
    public void aForwardedCopyIsNotDelayedAgain() throws Exception {
        MessageConsumer consumer = consumer(queue);
        producer.send(queue, text("a", DELAY, 100L, PERIOD, 3_600_000L));
        Queue next = new ActiveMQQueue(id + ".next");
        producer.send(next, expect(consumer, "a"));
        expectQueue(next, "a");
    }

    @Test
    public void aCronMessageWaitsForItsMinute() throws Exception {
        int farMonth = (java.time.LocalDate.now().getMonthValue() + 5) % 12 + 1;
        producer.send(queue, text("in half a year", CRON, "0 0 1 " + farMonth + " *"));
        expectQueue(queue);
    }

    @Test
    public void aBadScheduleIsRefused() throws Exception {
        for (String property : List.of(CRON, DELAY)) {
            ActiveMQMessage message = (ActiveMQMessage)text("a");
            message.setProperty(property, "soon"); /* around the client's own check */
            assertThrows(property, JMSException.class, () -> producer.send(queue, message));
        }
        expectQueue(queue);
    }

    @Test
    @OnlyTandemQ("ActiveMQ manages schedules through a topic")
    public void waitingMessagesCanBeBrowsedAndCancelled() throws Exception {
        producer.send(queue, text("tomorrow", DELAY, 86_400_000L));
        assertEquals(List.of("tomorrow"), browse(SCHEDULED, mine()));
        MessageConsumer canceller = session.createConsumer(SCHEDULED, mine());
        expect(canceller, "tomorrow");
        canceller.close();
        assertEquals(List.of(), browse(SCHEDULED, mine()));
    }

    @Test
    @OnlyTandemQ("ActiveMQ fails on these types")
    public void aDelayOfAnyNumericTypeIsKept() throws Exception {
        MessageConsumer consumer = consumer(queue);
        for (Object delay : List.of(300.0, 299.5f, (short)300, "300")) {
            ActiveMQMessage message = (ActiveMQMessage)text("late");
            message.setProperty(DELAY, delay); /* around the client's own check */
            long sent = System.currentTimeMillis();
            producer.send(queue, message);
            expect(consumer, "late");
            assertElapsed(sent, 300);
        }
    }
}
