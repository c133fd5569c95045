package tandemq;

import static org.junit.Assert.assertEquals;

import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.Queue;
import javax.jms.Session;
import org.apache.activemq.ActiveMQMessageConsumer;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.Test;

/**
 * What is acknowledged, and what counts as seen, when messages are not taken in the order of their sending.
 */
@OnlyTandemQ("the delivery limit and the counts are TandemQ's own")
public class ReorderingTest extends JmsCase {
    private static final String SORTS = "jms.messagePrioritySupported=true";

    private void sendUrgent(Queue to, String body) throws JMSException {
        producer.send(to, text(body), DeliveryMode.PERSISTENT, 9, 0);
    }

    private static void awaitPrefetched(MessageConsumer consumer, int count) throws Exception {
        waitUntil("the prefetch", () -> ((ActiveMQMessageConsumer)consumer).getMessageSize() == count);
    }

    @Test
    public void anAcknowledgementSparesWhatAnUrgentMessageOvertookInTheClient() throws Exception {
        Session sorting = newSession(Session.CLIENT_ACKNOWLEDGE, SORTS);
        MessageConsumer consumer = sorting.createConsumer(queue);
        send(queue, "a", "b", "c", "d");
        expect(consumer, "a", "b");
        sendUrgent(queue, "urgent");
        awaitPrefetched(consumer, 3);
        expect(consumer, "urgent").acknowledge();
        sorting.close();
        expectQueue(queue, "c", "d");
    }

    @Test
    public void aCommitCoversAnUrgentMessageThatCameLastAndWasTakenFirst() throws Exception {
        Session sorting = newSession(Session.SESSION_TRANSACTED, SORTS);
        MessageConsumer consumer = sorting.createConsumer(queue);
        send(queue, "a", "b", "c");
        sendUrgent(queue, "urgent");
        awaitPrefetched(consumer, 4);
        expect(consumer, "urgent", "a", "b");
        sorting.commit();
        sorting.close();
        expectQueue(queue, "c");
    }

    @Test
    public void aMessageThatIsOnlyEverPrefetchedBehindUrgentOnesStaysNew() throws Exception {
        Queue limited = new ActiveMQQueue("limit." + id);
        send(limited, "patient");
        for (int round = 0; round < 4; round++) {
            sendUrgent(limited, "urgent");
            Session brief = newSession(Session.AUTO_ACKNOWLEDGE);
            MessageConsumer consumer = brief.createConsumer(limited);
            awaitPrefetched(consumer, 2);
            expectDelivery(consumer, "urgent", 1);
            brief.close();
        }
        expectDelivery(consumer(limited), "patient", 1);
    }

    @Test
    public void aSessionThatReadsOnlyItsOtherQueueKillsNothing() throws Exception {
        Queue unread = new ActiveMQQueue("limit." + id);
        send(unread, "patient");
        for (int round = 0; round < 8; round++) {
            send(queue, "other");
            Session brief = newSession(Session.AUTO_ACKNOWLEDGE);
            awaitPrefetched(brief.createConsumer(unread), 1);
            expect(brief.createConsumer(queue), "other");
            brief.close();
        }
        expectQueue(unread, "patient");
    }

    @Test
    public void rollbacksInTheClientAreCountedForTheNextConsumer() throws Exception {
        send(queue, "bad");
        Session transacted = newSession(Session.SESSION_TRANSACTED, redeliveries(10));
        MessageConsumer consumer = transacted.createConsumer(queue);
        for (int count = 1; count <= 5; count++) {
            expectDelivery(consumer, "bad", count);
            transacted.rollback();
        }
        transacted.close();
        expectDelivery(consumer(queue), "bad", 6);
    }

    @Test
    public void eachCopyOfAMessageIsADeadLetterOfItsOwn() throws Exception {
        for (String service : new String[] {"A", "B"})
            consumer(new ActiveMQQueue("Consumer." + service + ".VirtualTopic." + id)).close();
        Message sent = text("stale");
        producer.send(new ActiveMQTopic("VirtualTopic." + id), sent, DeliveryMode.PERSISTENT, 4, 1);
        MessageConsumer undertaker = deadLetters();
        for (int copy = 0; copy < 2; copy++)
            assertEquals(sent.getJMSMessageID(), expect(undertaker, "stale").getJMSMessageID());
    }
}
