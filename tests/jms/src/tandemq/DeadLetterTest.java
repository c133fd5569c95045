package tandemq;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertTrue;

import java.util.List;
import javax.jms.DeliveryMode;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.Queue;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.advisory.AdvisorySupport;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.Test;

/** Expiry, rejection, the delivery limit, and the policies for dead letters. */
public class DeadLetterTest extends JmsCase {
    private static final String CAUSE = "dlqDeliveryFailureCause";

    private static Queue deadLettersOf(ActiveMQQueue origin) {
        return new ActiveMQQueue("DLQ." + origin.getPhysicalName());
    }

    @Test
    public void aMessageThatTheClientGivesUpOnMovesWithItsCause() throws Exception {
        Message sent = text("bad");
        producer.send(queue, sent);
        send(queue, "good");
        Session transacted = newSession(Session.SESSION_TRANSACTED, redeliveries(2));
        MessageConsumer consumer = transacted.createConsumer(queue);
        for (int count = 1; count <= 3; count++) {
            expectDelivery(consumer, "bad", count);
            transacted.rollback();
        }
        expectOnly(consumer, queue, "good");
        MessageConsumer undertaker = deadLetters();
        Message dead = expect(undertaker, "bad");
        assertEquals(sent.getJMSMessageID(), dead.getJMSMessageID());
        assertEquals(DEAD_LETTERS, ((ActiveMQMessage)dead).getDestination());
        assertEquals(queue, ((ActiveMQMessage)dead).getOriginalDestination());
        String cause = dead.getStringProperty(CAUSE);
        assertTrue(cause, cause.startsWith("java.lang.Throwable: ") && cause.contains("RedeliveryPolicy"));
        expectOnly(undertaker, DEAD_LETTERS);
    }

    @Test
    public void anExpiredMessageMovesWithoutAnyConsumer() throws Exception {
        Message sent = text("stale");
        producer.send(queue, sent, DeliveryMode.PERSISTENT, 4, 300);
        sendExpiring(queue, "fresh", 3_600_000);
        Message dead = expect(deadLetters(), "stale");
        assertTrue(System.currentTimeMillis() >= sent.getJMSExpiration());
        assertEquals(0, dead.getJMSExpiration());
        assertEquals(sent.getJMSExpiration(), dead.getLongProperty("originalExpiration"));
        assertTrue(dead.getStringProperty(CAUSE),
                   dead.getStringProperty(CAUSE).toLowerCase().contains("expired"));
        expectQueue(queue, "fresh");
    }

    @Test
    public void aMessageThatExpiresInThePrefetchFreesItsPlace() throws Exception {
        MessageConsumer consumer = consumer(queue, prefetch(1));
        sendExpiring(queue, "stale", 300);
        long expired = System.currentTimeMillis() + 300;
        waitUntil("the expiry", () -> System.currentTimeMillis() > expired);
        expectOnly(consumer, queue);
        expect(deadLetters(), "stale");
    }

    @Test
    public void aDurableSubscriberGetsNothingExpired() throws Exception {
        Session subscriber = newSession(Session.AUTO_ACKNOWLEDGE, "jms.clientID=" + id,
                                        "jms.consumerExpiryCheckEnabled=false");
        subscriber.createDurableSubscriber(topic, "s").close();
        sendExpiring(topic, "stale", 300);
        expect(deadLetters(), "stale");
        expectOnly(subscriber.createDurableSubscriber(topic, "s"), topic);
    }

    @Test
    public void aPolicyGivesEachQueueItsOwnDeadLetterQueue() throws Exception {
        ActiveMQQueue origin = new ActiveMQQueue("own." + id);
        send(origin, "bad");
        reject(origin, "bad");
        expectQueue(deadLettersOf(origin), "bad");
    }

    @Test
    public void aPolicyTurnsDeadLettersOff() throws Exception {
        ActiveMQQueue origin = new ActiveMQQueue("own.off." + id);
        send(origin, "bad");
        reject(origin, "bad");
        expectQueue(origin);
        expectQueue(deadLettersOf(origin));
        expectOnly(deadLetters(), DEAD_LETTERS);
    }

    @Test
    public void aPolicyDropsExpiredMessages() throws Exception {
        ActiveMQQueue origin = new ActiveMQQueue("own.quiet." + id);
        MessageConsumer expiries = consumer(AdvisorySupport.getExpiredQueueMessageAdvisoryTopic(origin));
        sendExpiring(origin, "stale", 300);
        receive(expiries);
        send(origin, "bad");
        reject(origin, "bad");
        /* Deaths that are announced take effect later, in their order, so a marker could overtake them. */
        MessageConsumer undertaker = consumer(deadLettersOf(origin));
        expect(undertaker, "bad");
        expectOnly(undertaker, deadLettersOf(origin));
    }

    @Test
    public void aRejectedNonPersistentMessageIsKeptUnlessAPolicyDropsIt() throws Exception {
        ActiveMQQueue plain = new ActiveMQQueue("own." + id);
        ActiveMQQueue keeping = new ActiveMQQueue("own.all." + id);
        ActiveMQQueue dropping = new ActiveMQQueue("own.persistent." + id);
        for (Queue origin : List.of(plain, keeping, dropping)) {
            producer.send(origin, text("bad"), DeliveryMode.NON_PERSISTENT, 4, 0);
            reject(origin, "bad");
        }
        expectQueue(deadLettersOf(plain), Rig.differs(new String[] {"bad"}, new String[0]));
        expectQueue(deadLettersOf(keeping), "bad");
        expectQueue(deadLettersOf(dropping));
    }

    @Test
    @OnlyTandemQ("ActiveMQ has no delivery limit of its own")
    public void aMessageThatCrashesItsConsumersMovesAtTheLimitAndAlone() throws Exception {
        Queue limited = new ActiveMQQueue("limit." + id);
        send(limited, "poison", "innocent");
        for (int count = 1; count <= 3; count++) {
            ActiveMQConnection victim = connect();
            expectDelivery(session(victim, Session.CLIENT_ACKNOWLEDGE).createConsumer(limited), "poison",
                           count);
            crash(victim);
        }
        MessageConsumer undertaker = deadLetters();
        String cause = expect(undertaker, "poison").getStringProperty(CAUSE);
        assertTrue(cause, cause.contains("limit"));
        expectQueue(limited, "innocent");
        expectOnly(undertaker, DEAD_LETTERS);
    }

    @Test
    @OnlyTandemQ("ActiveMQ has no delivery limit of its own")
    public void theDefaultLimitIsTwentyDeliveries() throws Exception {
        send(queue, "poison");
        for (int count = 1; count <= 20; count++) {
            ActiveMQConnection victim = connect(redeliveries(-1));
            expectDelivery(session(victim, Session.SESSION_TRANSACTED).createConsumer(queue), "poison",
                           count);
            crash(victim);
        }
        expect(deadLetters(), "poison");
        expectQueue(queue);
    }

    @Test
    public void aCleanCloseWithoutAnAcknowledgementIsNoStrike() throws Exception {
        send(queue, "peeked");
        for (int round = 0; round < 25; round++) {
            Session peeking = session(connection, Session.CLIENT_ACKNOWLEDGE);
            expect(peeking.createConsumer(queue), "peeked");
            peeking.close();
        }
        expectQueue(queue, "peeked");
    }

    /** A listener container that caches no consumer does so. */
    @Test
    public void theClientsLimitHoldsIfEachRecoverIsFollowedByAClose() throws Exception {
        send(queue, "poison", "good");
        for (int count = 1; count <= 7; count++) {
            Session brief = session(connection, Session.CLIENT_ACKNOWLEDGE);
            MessageConsumer consumer = brief.createConsumer(queue);
            expectDelivery(consumer, "poison", count);
            brief.recover();
            consumer.close();
            brief.close();
        }
        expect(deadLetters(), "poison");
        expectQueue(queue, "good");
    }
}
