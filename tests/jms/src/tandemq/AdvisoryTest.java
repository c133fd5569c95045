package tandemq;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNotEquals;
import static org.junit.Assert.assertTrue;

import java.util.List;
import java.util.function.Predicate;
import javax.jms.DeliveryMode;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.TemporaryQueue;
import javax.jms.TemporaryTopic;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQMessageConsumer;
import org.apache.activemq.advisory.AdvisorySupport;
import org.apache.activemq.advisory.DestinationSource;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ConnectionInfo;
import org.apache.activemq.command.ConsumerInfo;
import org.apache.activemq.command.DataStructure;
import org.apache.activemq.command.DestinationInfo;
import org.apache.activemq.command.ProducerInfo;
import org.apache.activemq.command.RemoveInfo;
import org.junit.Test;

/** Advisory topics, and DestinationSource, which reads them. */
public class AdvisoryTest extends JmsCase {
    /** Skips the advisories of other tests. */
    private static <T> T next(MessageConsumer from, Class<T> type, Predicate<T> isOurs) throws JMSException {
        for (;;) {
            DataStructure subject = ((ActiveMQMessage)receive(from)).getDataStructure();
            if (type.isInstance(subject) && isOurs.test(type.cast(subject)))
                return type.cast(subject);
        }
    }

    private static DestinationInfo nextAbout(MessageConsumer from, Destination subject) throws JMSException {
        return next(from, DestinationInfo.class, info -> info.getDestination().equals(subject));
    }

    private static <T> T subject(Message advisory, Class<T> type) {
        return type.cast(((ActiveMQMessage)advisory).getDataStructure());
    }

    @Test
    public void destinationsAreAnnouncedWhenTheyComeAndGo() throws Exception {
        for (ActiveMQDestination destination : List.of(queue, topic)) {
            MessageConsumer watcher = consumer(AdvisorySupport.getDestinationAdvisoryTopic(destination));
            send(destination, "a");
            assertTrue(nextAbout(watcher, destination).isAddOperation());
            connection.destroyDestination(destination);
            assertTrue(nextAbout(watcher, destination).isRemoveOperation());
        }
    }

    @Test
    public void destinationSourceListsOldAndNewDestinations() throws Exception {
        send(queue, "a");
        TemporaryQueue temporary = session.createTemporaryQueue();
        DestinationSource source = connect().getDestinationSource();
        send(topic, "a");
        TemporaryTopic later = session.createTemporaryTopic();
        waitUntil("the queue", () -> source.getQueues().contains(queue));
        waitUntil("the topic", () -> source.getTopics().contains(topic));
        waitUntil("the temporary queue", () -> source.getTemporaryQueues().contains(temporary));
        waitUntil("the temporary topic", () -> source.getTemporaryTopics().contains(later));
        connection.destroyDestination(queue);
        waitUntil("the queue to go", () -> !source.getQueues().contains(queue));
    }

    @Test
    public void connectionsAreAnnouncedWithoutTheirPasswords() throws Exception {
        MessageConsumer watcher = consumer(AdvisorySupport.getConnectionAdvisoryTopic());
        ActiveMQConnection other = connect("jms.clientID=" + id, "jms.userName=user", "jms.password=secret");
        ConnectionInfo info = next(watcher, ConnectionInfo.class, each -> id.equals(each.getClientId()));
        assertNotEquals("secret", info.getPassword());
        other.close();
        next(watcher, RemoveInfo.class, each -> info.getConnectionId().equals(each.getObjectId()));
    }

    @Test
    public void consumersAreAnnouncedWithTheirCount() throws Exception {
        MessageConsumer earlier = session.createConsumer(queue);
        MessageConsumer watcher = consumer(AdvisorySupport.getConsumerAdvisoryTopic((Destination)queue));
        assertEquals(((ActiveMQMessageConsumer)earlier).getConsumerId(),
                     subject(receive(watcher), ConsumerInfo.class).getConsumerId());
        MessageConsumer later = session.createConsumer(queue, "n = 1");
        Message added = receive(watcher);
        assertEquals("n = 1", subject(added, ConsumerInfo.class).getSelector());
        assertEquals(queue, subject(added, ConsumerInfo.class).getDestination());
        assertEquals(2, added.getIntProperty("consumerCount"));
        later.close();
        Message removed = receive(watcher);
        assertEquals(subject(added, ConsumerInfo.class).getConsumerId(),
                     subject(removed, RemoveInfo.class).getObjectId());
        assertEquals(1, removed.getIntProperty("consumerCount"));
    }

    @Test
    public void aDeadClientsConsumerIsAnnouncedAsGone() throws Exception {
        MessageConsumer watcher = consumer(AdvisorySupport.getConsumerAdvisoryTopic((Destination)topic));
        ActiveMQConnection victim = connect();
        session(victim, Session.AUTO_ACKNOWLEDGE).createConsumer(topic);
        assertEquals(1, receive(watcher).getIntProperty("consumerCount"));
        crash(victim);
        assertEquals(0, receive(watcher).getIntProperty("consumerCount"));
    }

    @Test
    public void producersAreAnnouncedWithTheirCount() throws Exception {
        MessageConsumer watcher = consumer(AdvisorySupport.getProducerAdvisoryTopic((Destination)topic));
        MessageProducer sender = session.createProducer(topic);
        Message added = receive(watcher);
        assertEquals(topic, subject(added, ProducerInfo.class).getDestination());
        assertEquals(1, added.getIntProperty("producerCount"));
        sender.close();
        Message removed = receive(watcher);
        assertEquals(subject(added, ProducerInfo.class).getProducerId(),
                     subject(removed, RemoveInfo.class).getObjectId());
        assertEquals(0, removed.getIntProperty("producerCount"));
    }

    @Test
    public void anExpiryIsAnnouncedWithTheMessage() throws Exception {
        MessageConsumer watcher = consumer(AdvisorySupport.getExpiredQueueMessageAdvisoryTopic(queue));
        Message sent = text("stale");
        producer.send(queue, sent, DeliveryMode.NON_PERSISTENT, 4, 300);
        Message advisory = receive(watcher);
        assertEquals(sent.getJMSMessageID(),
                     advisory.getStringProperty(AdvisorySupport.MSG_PROPERTY_MESSAGE_ID));
        assertEquals(id, subject(advisory, Message.class).getStringProperty("test"));
        for (String origin : new String[] {"originBrokerId", "originBrokerName", "originBrokerURL"})
            assertTrue(origin, advisory.propertyExists(origin));
    }

    @Test
    public void aDeadLetterIsAnnouncedWithTheMessage() throws Exception {
        MessageConsumer watcher = consumer(AdvisorySupport.getMessageDLQdAdvisoryTopic(queue));
        Message sent = text("bad");
        producer.send(queue, sent);
        reject(queue, "bad");
        assertEquals(sent.getJMSMessageID(), subject(receive(watcher), Message.class).getJMSMessageID());
        expect(deadLetters(), "bad");
    }

    @Test
    public void aPolicyRemovesAnIdleQueueButNoneThatIsInUse() throws Exception {
        Queue filled = new ActiveMQQueue("idle.filled." + id);
        Queue watched = new ActiveMQQueue("idle.watched." + id);
        Queue unused = new ActiveMQQueue("idle.unused." + id);
        MessageConsumer watcher = consumer(AdvisorySupport.QUEUE_ADVISORY_TOPIC);
        send(filled, "kept");
        MessageConsumer consumer = session.createConsumer(watched);
        session.createConsumer(unused).close();
        DestinationInfo removal =
            next(watcher, DestinationInfo.class,
                 info -> info.isRemoveOperation() && info.getDestination().getPhysicalName().endsWith(id));
        assertEquals(unused, removal.getDestination());
        expectOnly(consumer, watched);
        expectQueue(filled, "kept");
    }
}
