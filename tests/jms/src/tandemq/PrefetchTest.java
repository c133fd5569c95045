package tandemq;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNull;

import java.util.List;
import java.util.concurrent.Future;
import javax.jms.Destination;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQMessageConsumer;
import org.junit.Test;

/** The prefetch window, its extension, and consumers that pull. */
public class PrefetchTest extends JmsCase {
    @Test
    public void aConsumerHoldsNoMoreThanItsPrefetch() throws Exception {
        ActiveMQMessageConsumer holder = (ActiveMQMessageConsumer)consumer(queue, prefetch(3));
        sendMany(queue, numbered(6));
        waitUntil("the prefetch", () -> holder.getMessageSize() >= 3);
        expectQueue(queue, "3", "4", "5");
        assertEquals(3, holder.getMessageSize());
    }

    @Test
    public void aClientAcknowledgedBatchMayExceedIt() throws Exception {
        sendMany(queue, numbered(50));
        ActiveMQConnection other = connect(prefetch(4));
        expect(session(other, Session.CLIENT_ACKNOWLEDGE).createConsumer(queue), numbered(50)).acknowledge();
        other.close();
        expectQueue(queue);
    }

    @Test
    public void aTransactionMayExceedIt() throws Exception {
        for (String option :
             List.of("jms.transactedIndividualAck=false", "jms.transactedIndividualAck=true")) {
            sendMany(queue, numbered(50));
            ActiveMQConnection other = connect(prefetch(1), option);
            Session transacted = session(other, Session.SESSION_TRANSACTED);
            expect(transacted.createConsumer(queue), numbered(50));
            transacted.commit();
            other.close();
            expectQueue(queue);
        }
    }

    @Test
    public void theExtensionEndsWithTheBatch() throws Exception {
        sendMany(queue, numbered(10));
        ActiveMQConnection other = connect(prefetch(2));
        MessageConsumer holder = session(other, Session.CLIENT_ACKNOWLEDGE).createConsumer(queue);
        expect(holder, numbered(10)).acknowledge();
        roundTrip(other);
        send(queue, "a", "b", "c");
        waitUntil("the prefetch", () -> ((ActiveMQMessageConsumer)holder).getMessageSize() >= 2);
        expectQueue(queue, "c");
    }

    @Test
    public void withPrefetchZeroOnlyAReceiveTakesAMessage() throws Exception {
        MessageConsumer first = consumer(queue, prefetch(0));
        MessageConsumer second = consumer(queue, prefetch(0));
        send(queue, "a", "b", "c", "d");
        expect(second, "a", "b");
        expect(first, "c");
        expectQueue(queue, "d");
    }

    @Test
    public void aFruitlessPullEndsAndTakesNothingLater() throws Exception {
        MessageConsumer puller = consumer(queue, prefetch(0));
        assertNull(puller.receiveNoWait());
        assertNull(puller.receive(50));
        send(queue, "a");
        expectQueue(queue, "a");
    }

    @Test
    public void aPullWithoutWaitingGetsWhatIsThere() throws Exception {
        send(queue, "a");
        assertEquals("a", body(consumer(queue, prefetch(0)).receiveNoWait()));
    }

    @Test
    public void aPullWithoutATimeOutWaitsForAMessage() throws Exception {
        for (Destination destination : List.<Destination>of(queue, topic)) {
            MessageConsumer puller = consumer(destination, prefetch(0));
            Future<Message> pulled = inBackground(puller::receive);
            send(destination, "a");
            assertEquals("a", body(pulled.get()));
        }
    }

    @Test
    public void aTransactionMayPullManyMessages() throws Exception {
        sendMany(queue, numbered(5));
        Session transacted = newSession(Session.SESSION_TRANSACTED, prefetch(0));
        expect(transacted.createConsumer(queue), numbered(5));
        transacted.commit();
        expectQueue(queue);
    }
}
