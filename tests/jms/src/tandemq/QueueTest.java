package tandemq;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;

import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.Session;
import org.apache.activemq.ActiveMQMessageProducer;
import org.apache.activemq.AsyncCallback;
import org.junit.Test;

/** Queues and their browsers. */
public class QueueTest extends JmsCase {
    @Test
    public void messagesWaitForAConsumerAndKeepTheirOrder() throws Exception {
        sendMany(queue, numbered(2500));
        expectQueue(queue, numbered(2500));
        expectQueue(queue);
    }

    @Test
    public void competingConsumersTakeTurnsAndGetEachMessageOnce() throws Exception {
        MessageConsumer first = consumer(queue);
        MessageConsumer second = consumer(queue);
        send(queue, numbered(10));
        Set<String> bodies = new HashSet<>(receiveSorted(first, 5));
        bodies.addAll(receiveSorted(second, 5));
        assertEquals(Set.of(numbered(10)), bodies);
    }

    @Test
    public void aListenerIsCalledForEachMessage() throws Exception {
        BlockingQueue<Message> heard = new LinkedBlockingQueue<>();
        consumer(queue).setMessageListener(heard::add);
        send(queue, "a", "b");
        assertEquals("a", body(heard.take()));
        assertEquals("b", body(heard.take()));
    }

    @Test
    public void aQueueAndATopicOfOneNameAreApart() throws Exception {
        MessageConsumer subscriber = consumer(topic);
        send(queue, "queued");
        send(topic, "published");
        expectOnly(subscriber, topic, "published");
        expectQueue(queue, "queued");
    }

    @Test
    public void nonPersistentMessagesKeepTheirModeAndOrder() throws Exception {
        for (String body : numbered(100))
            producer.send(queue, text(body), DeliveryMode.NON_PERSISTENT, 4, 0);
        Message last = expect(consumer(queue), numbered(100));
        assertEquals(DeliveryMode.NON_PERSISTENT, last.getJMSDeliveryMode());
    }

    @Test
    @OnlyTandemQ("ActiveMQ keeps non-persistent messages in a cursor of their own")
    public void nonPersistentMessagesKeepTheirPlaceAmongPersistentOnes() throws Exception {
        for (int i = 0; i < 20; i++)
            producer.send(queue, text("" + i),
                          i % 2 == 0 ? DeliveryMode.NON_PERSISTENT : DeliveryMode.PERSISTENT, 4, 0);
        expectQueue(queue, numbered(20));
    }

    @Test
    public void anAsynchronousSendIsConfirmedToItsCallback() throws Exception {
        CompletableFuture<String> outcome = new CompletableFuture<>();
        ((ActiveMQMessageProducer)producer).send(queue, text("a"), new AsyncCallback() {
            @Override
            public void onSuccess() {
                outcome.complete("stored");
            }

            @Override
            public void onException(JMSException e) {
                outcome.completeExceptionally(e);
            }
        });
        assertEquals("stored", outcome.get());
        expectQueue(queue, "a");
    }

    @Test
    public void higherPrioritiesComeFirstAndEachKeepsItsOrder() throws Exception {
        int[] priorities = {0, 4, 9, 4, 9, 1, 5};
        for (int i = 0; i < priorities.length; i++)
            producer.send(queue, text("" + i), DeliveryMode.PERSISTENT, priorities[i], 0);
        expect(consumer(queue), "2", "4", "6", "1", "3", "5", "0");
    }

    @Test
    public void destroyingAQueueDropsItsMessagesUnlessItHasAConsumer() throws Exception {
        send(queue, "dropped");
        MessageConsumer consumer = session.createConsumer(queue, "absent = 1");
        assertThrows(JMSException.class, () -> connection.destroyDestination(queue));
        consumer.close();
        connection.destroyDestination(queue);
        expectQueue(queue);
    }

    @Test
    public void aBrowserShowsMessagesAndLeavesThemUnmarked() throws Exception {
        send(queue, "a", "b");
        assertEquals(List.of("a", "b"), browse(queue, null));
        assertEquals(List.of("a", "b"), browse(queue, null));
        expectDelivery(consumer(queue), "a", 1);
    }

    @Test
    public void browsingAnEmptyQueueEnds() throws Exception {
        assertEquals(List.of(), browse(queue, null));
    }

    @Test
    public void aBrowserHonoursItsSelector() throws Exception {
        for (int i = 0; i < 5; i++)
            producer.send(queue, text("" + i, "n", i));
        assertEquals(List.of("1", "3"), browse(queue, "n = 1 OR n = 3"));
    }

    @Test
    public void aBrowserGoesPastItsPrefetch() throws Exception {
        sendMany(queue, numbered(50));
        connection.getPrefetchPolicy().setQueueBrowserPrefetch(4);
        assertEquals(List.of(numbered(50)), browse(queue, null));
    }

    @Test
    @OnlyTandemQ("ActiveMQ shows a browser 400 messages at most")
    public void aBrowserSeesAllOfALongQueue() throws Exception {
        sendMany(queue, numbered(3000));
        assertEquals(List.of(numbered(3000)), browse(queue, null));
    }

    @Test
    public void aBrowserShowsWhatConsumersHoldUnacknowledged() throws Exception {
        send(queue, "seen", "prefetched", "waiting");
        expect(newSession(Session.CLIENT_ACKNOWLEDGE, prefetch(1)).createConsumer(queue), "seen");
        assertEquals(List.of("seen", "prefetched", "waiting"), browse(queue, null));
    }
}
