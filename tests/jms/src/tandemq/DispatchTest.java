package tandemq;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;

import java.util.HashSet;
import java.util.List;
import java.util.Set;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import org.apache.activemq.ActiveMQMessageConsumer;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.Test;

/** Which of a queue's consumers gets a message: exclusive ones, consumer priority and message groups. */
public class DispatchTest extends JmsCase {
    private MessageConsumer consumerWith(String destinationOptions) throws Exception {
        return consumer(new ActiveMQQueue(id + "?" + destinationOptions));
    }

    private void sendInGroup(String group, String... bodies) throws JMSException {
        for (String body : bodies)
            producer.send(queue, text(body, "JMSXGroupID", group));
    }

    @Test
    public void anExclusiveConsumerGetsAllUntilTheNextTakesOver() throws Exception {
        MessageConsumer plain = consumer(queue);
        MessageConsumer first = consumerWith("consumer.exclusive=true");
        MessageConsumer second = consumerWith("consumer.exclusive=true");
        send(queue, "a", "b", "c", "d");
        expect(first, "a", "b", "c");
        first.close();
        expectOnly(second, queue, "d");
        second.close();
        expectOnly(plain, queue);
    }

    @Test
    public void aFullExclusiveConsumerIsWaitedFor() throws Exception {
        MessageConsumer exclusive = consumerWith("consumer.exclusive=true&consumer.prefetchSize=1");
        consumer(queue);
        send(queue, numbered(5));
        expectOnly(exclusive, queue, numbered(5));
    }

    @Test
    public void aHigherPriorityConsumerIsServedUntilItIsFull() throws Exception {
        MessageConsumer low = consumerWith("consumer.priority=1");
        MessageConsumer high = consumerWith("consumer.priority=10&consumer.prefetchSize=3");
        send(queue, numbered(5));
        expect(low, "3", "4");
        expect(high, "0", "1", "2");
    }

    @Test
    public void aGroupStaysWithOneConsumerAndGroupsAreSpread() throws Exception {
        List<MessageConsumer> consumers = List.of(consumer(queue), consumer(queue));
        sendInGroup("x", "x1");
        sendInGroup("y", "y1", "y2", "y3");
        sendInGroup("x", "x2", "x3");
        Set<String> groups = new HashSet<>();
        for (MessageConsumer consumer : consumers) {
            Message first = receive(consumer);
            String group = first.getStringProperty("JMSXGroupID");
            assertTrue(first.getBooleanProperty("JMSXGroupFirstForConsumer"));
            assertFalse(
                expect(consumer, group + 2, group + 3).getBooleanProperty("JMSXGroupFirstForConsumer"));
            groups.add(group);
        }
        assertEquals(Set.of("x", "y"), groups);
    }

    @Test
    public void aGroupMovesWhenItsConsumerCloses() throws Exception {
        MessageConsumer owner = consumer(queue);
        sendInGroup("x", "1", "2");
        expect(owner, "1");
        MessageConsumer heir = consumer(queue);
        sendInGroup("x", "3");
        owner.close();
        assertTrue(expect(heir, "2").getBooleanProperty("JMSXGroupFirstForConsumer"));
        expect(heir, "3");
    }

    @Test
    public void aNegativeSequenceEndsAGroup() throws Exception {
        MessageConsumer owner = consumer(queue);
        sendInGroup("x", "1");
        expect(owner, "1");
        MessageConsumer preferred = consumerWith("consumer.priority=10");
        producer.send(queue, text("2", "JMSXGroupID", "x", "JMSXGroupSeq", -1));
        expect(owner, "2");
        sendInGroup("x", "3");
        expect(preferred, "3");
    }

    @Test
    public void aGroupWhoseConsumerIsFullHoldsUpNoOther() throws Exception {
        ActiveMQMessageConsumer stuck = (ActiveMQMessageConsumer)consumerWith("consumer.prefetchSize=1");
        sendInGroup("x", "x1", "x2", "x3");
        waitUntil("the prefetch", () -> stuck.getMessageSize() == 1);
        sendInGroup("y", "y1");
        expectOnly(consumer(queue), queue, "y1");
        expect(stuck, "x1", "x2", "x3");
    }

    @Test
    public void aNewGroupGoesToTheConsumerWithTheFewest() throws Exception {
        MessageConsumer old = consumer(queue);
        for (String group : List.of("a", "b"))
            sendInGroup(group, group);
        expect(old, "a", "b");
        MessageConsumer young = consumer(queue);
        for (String group : List.of("c", "d"))
            sendInGroup(group, group);
        expect(young, "c", "d");
    }
}
