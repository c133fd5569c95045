package tandemq;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;

import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.MessageConsumer;
import javax.jms.Session;
import javax.jms.Topic;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.Test;

/** Topics and durable subscriptions. */
public class TopicTest extends JmsCase {
    private Session owner(String... options) throws Exception {
        return session(connectTo(withOptions(url() + "?jms.clientID=" + id, options)),
                       Session.AUTO_ACKNOWLEDGE);
    }

    @Test
    public void eachSubscriberGetsWhatIsSentWhileItIsThere() throws Exception {
        send(topic, "too early");
        MessageConsumer first = consumer(topic);
        send(topic, "a");
        MessageConsumer second = consumer(topic);
        send(topic, "b", MARKER);
        assertEquals(topic, expect(first, "a", "b", MARKER).getJMSDestination());
        expect(second, "b", MARKER);
    }

    @Test
    public void whatAClosedSubscriberLeftIsGone() throws Exception {
        MessageConsumer subscriber = session.createConsumer(topic);
        send(topic, "left");
        subscriber.close();
        expectOnly(session.createConsumer(topic), topic);
    }

    @Test
    public void aSubscriberGoesPastItsPrefetch() throws Exception {
        MessageConsumer subscriber = consumer(topic, prefetch(10));
        sendMany(topic, numbered(300));
        expectOnly(subscriber, topic, numbered(300));
    }

    @Test
    public void noLocalSkipsTheConnectionsOwnMessages() throws Exception {
        Session local = newSession(Session.AUTO_ACKNOWLEDGE);
        MessageConsumer subscriber = local.createConsumer(topic, null, true);
        send(local, topic, "own");
        send(topic, "foreign");
        expectOnly(subscriber, topic, "foreign");
    }

    @Test
    public void noLocalHoldsForADurableSubscription() throws Exception {
        Session local = owner();
        MessageConsumer subscriber = local.createDurableSubscriber(topic, "s", null, true);
        send(local, topic, "own");
        send(topic, "foreign");
        expectOnly(subscriber, topic, "foreign");
    }

    @Test
    public void aDurableSubscriptionOutlivesItsConnection() throws Exception {
        ActiveMQConnection first = connect("jms.clientID=" + id);
        MessageConsumer subscriber =
            session(first, Session.CLIENT_ACKNOWLEDGE).createDurableSubscriber(topic, "s");
        send(topic, "acknowledged", "seen");
        expect(subscriber, "acknowledged").acknowledge();
        expect(subscriber, "seen");
        first.close();
        send(topic, "missed");
        subscriber = owner().createDurableSubscriber(topic, "s");
        expectDelivery(subscriber, "seen", 2);
        expectDelivery(subscriber, "missed", 1);
        expectOnly(subscriber, topic);
    }

    @Test
    public void subscriptionsAreToldApartByClientIdAndName() throws Exception {
        Session ours = owner();
        Session theirs = newSession(Session.AUTO_ACKNOWLEDGE, "jms.clientID=other" + id);
        ours.createDurableSubscriber(topic, "s").close();
        ours.createDurableSubscriber(topic, "t").close();
        theirs.createDurableSubscriber(topic, "s").close();
        send(topic, "for all");
        expect(ours.createDurableSubscriber(topic, "s"), "for all");
        expect(ours.createDurableSubscriber(topic, "t"), "for all");
        expect(theirs.createDurableSubscriber(topic, "s"), "for all");
    }

    @Test
    public void unsubscribingDropsTheBacklog() throws Exception {
        Session subscriber = owner();
        subscriber.createDurableSubscriber(topic, "s").close();
        send(topic, "dropped");
        subscriber.unsubscribe("s");
        send(topic, "for nobody");
        expectOnly(subscriber.createDurableSubscriber(topic, "s"), topic);
    }

    @Test
    public void anotherSelectorOrTopicReplacesTheSubscription() throws Exception {
        Session subscriber = owner();
        subscriber.createDurableSubscriber(topic, "s").close();
        send(topic, "under the old selector");
        MessageConsumer consumer = subscriber.createDurableSubscriber(topic, "s", mine(), false);
        expectOnly(consumer, topic);
        consumer.close();
        send(topic, "under the old topic");
        Topic other = new ActiveMQTopic(id + ".other");
        expectOnly(subscriber.createDurableSubscriber(other, "s", mine(), false), other);
    }

    @Test
    public void aSubscriptionInUseCanNeitherBeSharedNorDeleted() throws Exception {
        Session subscriber = owner();
        MessageConsumer consumer = subscriber.createDurableSubscriber(topic, "s");
        assertThrows(JMSException.class, () -> subscriber.createDurableSubscriber(topic, "s"));
        assertThrows(JMSException.class, () -> subscriber.unsubscribe("s"));
        expectOnly(consumer, topic);
    }

    @Test
    public void aDurableBacklogIsDeliveredByPriority() throws Exception {
        Session subscriber = owner();
        subscriber.createDurableSubscriber(topic, "s").close();
        producer.send(topic, text("low"), DeliveryMode.PERSISTENT, 1, 0);
        producer.send(topic, text("high"), DeliveryMode.PERSISTENT, 8, 0);
        expect(subscriber.createDurableSubscriber(topic, "s"), "high", "low");
    }

    @Test
    public void noLocalLetsALaterConnectionWithTheSameClientIdThrough() throws Exception {
        ActiveMQConnection first = connect("jms.clientID=" + id);
        session(first, Session.AUTO_ACKNOWLEDGE).createDurableSubscriber(topic, "s", null, true);
        first.close();
        ActiveMQConnection second = connect("jms.clientID=" + id);
        send(session(second, Session.AUTO_ACKNOWLEDGE), topic, "meanwhile");
        second.close();
        expectOnly(owner().createDurableSubscriber(topic, "s", null, true), topic, "meanwhile");
    }
}
