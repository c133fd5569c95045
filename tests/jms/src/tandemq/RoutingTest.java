package tandemq;

import static org.junit.Assert.assertEquals;

import java.util.List;
import java.util.Set;
import javax.jms.MessageConsumer;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.Topic;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.Test;

/** Wildcards, composite destinations and virtual topics. */
public class RoutingTest extends JmsCase {
    private ActiveMQQueue queue(String suffix) {
        return new ActiveMQQueue(id + "." + suffix);
    }

    private ActiveMQTopic topic(String suffix) {
        return new ActiveMQTopic(id + "." + suffix);
    }

    @Test
    public void aStarMatchesOneWordAndAnArrowTheRest() throws Exception {
        MessageConsumer star = consumer(topic("*.z"));
        MessageConsumer arrow = consumer(topic("a.>"));
        for (String name : List.of("a", "a.z", "b.z", "a.b.z", "z", "ab.c"))
            send(topic(name), name);
        send(topic("a.z"), MARKER);
        assertEquals(List.of("a.z", "b.z"), receiveUntilMarker(star));
        assertEquals(List.of("a", "a.z", "a.b.z"), receiveUntilMarker(arrow));
    }

    @Test
    public void aWildcardSubscriberSeesWhereAMessageWasSent() throws Exception {
        MessageConsumer subscriber = consumer(topic(">"));
        send(topic("a.b"), "hello");
        assertEquals(topic("a.b"), expect(subscriber, "hello").getJMSDestination());
    }

    @Test
    public void aDurableSubscriptionMayHaveAWildcard() throws Exception {
        Session subscriber = newSession(Session.AUTO_ACKNOWLEDGE, "jms.clientID=" + id);
        subscriber.createDurableSubscriber(topic("*"), "s").close();
        send(topic("a"), "a");
        send(topic("b"), "b");
        assertEquals(List.of("a", "b"),
                     receiveSorted(subscriber.createDurableSubscriber(topic("*"), "s"), 2));
    }

    @Test
    public void aWildcardConsumerTakesFromOldAndNewQueues() throws Exception {
        send(queue("old"), "old");
        send(queue("too.deep"), "deep");
        MessageConsumer consumer = consumer(queue("*"));
        assertEquals(queue("old"), expect(consumer, "old").getJMSDestination());
        send(queue("new"), "new");
        assertEquals(queue("new"), expect(consumer, "new").getJMSDestination());
        consumer.close();
        expectQueue(queue("too.deep"), "deep");
        expectQueue(queue("old"));
    }

    @Test
    public void aCompositeSendReachesEachQueueAndTopic() throws Exception {
        MessageConsumer subscriber = consumer(topic);
        send(new ActiveMQQueue(id + ".a," + id + ".b,topic://" + id), "copied");
        assertEquals(topic, expect(subscriber, "copied").getJMSDestination());
        expectQueue(queue("a"), "copied");
        expectQueue(queue("b"), "copied");
    }

    @Test
    public void aCompositeConsumerTakesFromEachPart() throws Exception {
        MessageConsumer queues = consumer(new ActiveMQQueue(id + ".a," + id + ".b"));
        MessageConsumer topics = consumer(new ActiveMQTopic(id + ".a," + id + ".b"));
        for (String name : List.of("a", "b")) {
            send(queue(name), name);
            send(topic(name), name);
        }
        assertEquals(List.of("a", "b"), receiveSorted(queues, 2));
        assertEquals(List.of("a", "b"), receiveSorted(topics, 2));
    }

    @Test
    public void aVirtualTopicFeedsEachConsumerQueueAndItsSubscribers() throws Exception {
        Topic virtual = new ActiveMQTopic("VirtualTopic." + id);
        Queue first = new ActiveMQQueue("Consumer.A.VirtualTopic." + id);
        Queue second = new ActiveMQQueue("Consumer.B.VirtualTopic." + id);
        send(virtual, "too early");
        session.createConsumer(first).close();
        session.createConsumer(second).close();
        MessageConsumer subscriber = consumer(virtual);
        send(virtual, "a", "b");
        expect(subscriber, "a", "b");
        expectQueue(first, "a", "b");
        expectQueue(second, "a", "b");
    }

    @Test
    public void consumersOfOneVirtualQueueShareItsMessages() throws Exception {
        Queue shared = new ActiveMQQueue("Consumer.A.VirtualTopic." + id);
        MessageConsumer first = consumer(shared);
        MessageConsumer second = consumer(shared);
        send(new ActiveMQTopic("VirtualTopic." + id), "a", "b");
        assertEquals(Set.of("a", "b"), Set.of(body(receive(first)), body(receive(second))));
    }
}
