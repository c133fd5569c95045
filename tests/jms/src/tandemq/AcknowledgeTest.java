package tandemq;

import javax.jms.DeliveryMode;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQMessageConsumer;
import org.apache.activemq.ActiveMQSession;
import org.junit.Test;

/** The four modes of acknowledgement, recover, and redelivery counts. */
public class AcknowledgeTest extends JmsCase {
    private void checkConsumesOnReceipt(int mode, String... options) throws Exception {
        sendMany(queue, numbered(40));
        ActiveMQConnection other = connect(options);
        expect(session(other, mode).createConsumer(queue), numbered(39));
        other.close();
        MessageConsumer next = consumer(queue);
        expectDelivery(next, "39", 1);
        expectOnly(next, queue);
    }

    @Test
    public void autoModeConsumesWhatWasReceivedAndLeavesTheRestUnmarked() throws Exception {
        checkConsumesOnReceipt(Session.AUTO_ACKNOWLEDGE);
    }

    @Test
    public void dupsOkModeDoesTheSame() throws Exception {
        checkConsumesOnReceipt(Session.DUPS_OK_ACKNOWLEDGE, prefetch(10));
    }

    @Test
    public void batchedAutoModeDoesTheSame() throws Exception {
        checkConsumesOnReceipt(Session.AUTO_ACKNOWLEDGE, prefetch(10), "jms.optimizeAcknowledge=true");
    }

    @Test
    public void dupsOkModeKeepsATopicFlowing() throws Exception {
        MessageConsumer subscriber =
            newSession(Session.DUPS_OK_ACKNOWLEDGE, prefetch(10)).createConsumer(topic);
        sendMany(topic, numbered(100));
        expectOnly(subscriber, topic, numbered(100));
    }

    @Test
    public void clientModeAcknowledgesAllThatWasReceived() throws Exception {
        send(queue, "a", "b", "seen", "prefetched");
        ActiveMQConnection other = connect();
        MessageConsumer consumer = session(other, Session.CLIENT_ACKNOWLEDGE).createConsumer(queue);
        Message first = expect(consumer, "a");
        expect(consumer, "b");
        first.acknowledge();
        expect(consumer, "seen");
        other.close();
        MessageConsumer next = consumer(queue);
        expectDelivery(next, "seen", 2);
        expectDelivery(next, "prefetched", 1);
    }

    @Test
    public void individualModeAcknowledgesOneMessage() throws Exception {
        send(queue, "a", "b", "c");
        ActiveMQConnection other = connect();
        MessageConsumer consumer =
            session(other, ActiveMQSession.INDIVIDUAL_ACKNOWLEDGE).createConsumer(queue);
        expect(consumer, "a", "b").acknowledge();
        expect(consumer, "c");
        other.close();
        expectQueue(queue, "a", "c");
    }

    @Test
    public void aRangeFollowsTheOrderOfDispatch() throws Exception {
        ActiveMQConnection other = connect();
        MessageConsumer consumer = session(other, Session.CLIENT_ACKNOWLEDGE).createConsumer(queue, "n > 0");
        producer.send(queue, text("skipped", "n", 0));
        for (int priority : new int[] {1, 9, 4}) {
            producer.send(queue, text("p" + priority, "n", 1), DeliveryMode.PERSISTENT, priority, 0);
            Message message = expect(consumer, "p" + priority);
            if (priority == 4)
                message.acknowledge();
        }
        other.close();
        expectQueue(queue, "skipped");
    }

    @Test
    public void recoverReplaysWhatIsUnacknowledgedOnce() throws Exception {
        send(queue, "a", "b", "c");
        Session client = newSession(Session.CLIENT_ACKNOWLEDGE, redeliveries(6));
        MessageConsumer consumer = client.createConsumer(queue);
        expect(consumer, "a").acknowledge();
        expect(consumer, "b");
        client.recover();
        expectDelivery(consumer, "b", 2);
        expectDelivery(consumer, "c", 1);
        expectOnly(consumer, queue).acknowledge();
        consumer.close();
        client.close();
        expectQueue(queue);
    }

    @Test
    public void theCountRisesWithEachConsumerThatSawTheMessage() throws Exception {
        send(queue, "a");
        for (int count = 1; count <= 9; count++) {
            ActiveMQConnection other = connect();
            expectDelivery(session(other, Session.CLIENT_ACKNOWLEDGE).createConsumer(queue), "a", count);
            other.close();
        }
    }

    @Test
    public void allThatADeadConsumerHeldIsMarkedAndKeepsItsOrder() throws Exception {
        send(queue, "seen", "prefetched");
        ActiveMQConnection victim = connect();
        MessageConsumer consumer = session(victim, Session.CLIENT_ACKNOWLEDGE).createConsumer(queue);
        expect(consumer, "seen");
        waitUntil("the prefetch", () -> ((ActiveMQMessageConsumer)consumer).getMessageSize() == 1);
        crash(victim);
        MessageConsumer next = consumer(queue);
        expectDelivery(next, "seen", 2);
        expectDelivery(next, "prefetched", 2);
    }

    @Test
    public void synchronousAcknowledgementsAreAnswered() throws Exception {
        send(queue, "a");
        ActiveMQConnection victim = connect("jms.sendAcksAsync=false");
        expect(session(victim, Session.CLIENT_ACKNOWLEDGE).createConsumer(queue), "a").acknowledge();
        crash(victim);
        expectQueue(queue);
    }
}
