package tandemq;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNotEquals;
import static org.junit.Assert.assertNotNull;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;

import javax.jms.JMSException;
import javax.jms.MessageConsumer;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.TemporaryQueue;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.Test;

/** Transacted sessions. */
public class TransactionTest extends JmsCase {
    private final Queue output = new ActiveMQQueue(id + ".output");

    @Test
    public void sendsAppearAtTheCommit() throws Exception {
        MessageConsumer subscriber = consumer(topic);
        ActiveMQConnection other = connect();
        Session transacted = session(other, Session.SESSION_TRANSACTED);
        send(transacted, queue, "a", "b");
        send(transacted, topic, "c");
        roundTrip(other);
        expectQueue(queue);
        expectOnly(subscriber, topic);
        transacted.commit();
        expectQueue(queue, "a", "b");
        expectOnly(subscriber, topic, "c");
    }

    @Test
    public void aRollbackDropsSends() throws Exception {
        Session transacted = newSession(Session.SESSION_TRANSACTED);
        send(transacted, queue, "dropped");
        transacted.rollback();
        send(transacted, queue, "kept");
        transacted.commit();
        expectQueue(queue, "kept");
    }

    @Test
    public void aRollbackReplaysEachMessageOnceToTheSameConsumer() throws Exception {
        send(queue, "a", "b");
        Session transacted = newSession(Session.SESSION_TRANSACTED, redeliveries(6));
        MessageConsumer consumer = transacted.createConsumer(queue);
        for (int count = 1; count <= 3; count++) {
            transacted.rollback();
            expectDelivery(consumer, "a", count);
            expectDelivery(consumer, "b", count);
            send(transacted, output, "attempt " + count);
        }
        expectOnly(consumer, queue);
        transacted.commit();
        consumer.close();
        expectQueue(queue);
        expectQueue(output, "attempt 3");
    }

    private ActiveMQConnection leaveOpen() throws Exception {
        send(queue, "input");
        ActiveMQConnection other = connect();
        Session transacted = session(other, Session.SESSION_TRANSACTED);
        expect(transacted.createConsumer(queue), "input");
        send(transacted, output, "output");
        roundTrip(other);
        return other;
    }

    @Test
    public void closingRollsBack() throws Exception {
        leaveOpen().close();
        expectDelivery(consumer(queue), "input", 2);
        expectQueue(output);
    }

    @Test
    public void theClientsDeathRollsBack() throws Exception {
        crash(leaveOpen());
        expectDelivery(consumer(queue), "input", 2);
        expectQueue(output);
    }

    @Test
    public void aConsumerMayCloseBeforeTheCommit() throws Exception {
        send(queue, "a", "b");
        Session transacted = newSession(Session.SESSION_TRANSACTED);
        MessageConsumer consumer = transacted.createConsumer(queue);
        expect(consumer, "a");
        consumer.close();
        transacted.commit();
        expectQueue(queue, "b");
    }

    @Test
    public void sessionsOfOneConnectionHaveTheirOwnTransactions() throws Exception {
        Session first = session(connection, Session.SESSION_TRANSACTED);
        Session second = session(connection, Session.SESSION_TRANSACTED);
        send(first, queue, "dropped");
        send(second, queue, "kept");
        second.commit();
        first.rollback();
        expectQueue(queue, "kept");
    }

    @Test
    public void aDurableSubscriberConsumesInTransactions() throws Exception {
        Session transacted = newSession(Session.SESSION_TRANSACTED, "jms.clientID=" + id, redeliveries(6));
        MessageConsumer subscriber = transacted.createDurableSubscriber(topic, "s");
        send(topic, "a");
        expect(subscriber, "a");
        transacted.rollback();
        expectDelivery(subscriber, "a", 2);
        transacted.commit();
        subscriber.close();
        expectOnly(transacted.createDurableSubscriber(topic, "s"), topic);
    }

    @Test
    @OnlyTandemQ("ActiveMQ commits the rest")
    public void aRefusedSendFailsTheCommit() throws Exception {
        TemporaryQueue gone = session.createTemporaryQueue();
        gone.delete();
        Session transacted = newSession(Session.SESSION_TRANSACTED, "jms.watchTopicAdvisories=false");
        send(transacted, queue, "fine");
        transacted.createProducer(null).send(gone, text("refused"));
        assertThrows(JMSException.class, transacted::commit);
        expectQueue(queue);
    }

    @Test
    public void aMessageNamesTheTransactionThatSentIt() throws Exception {
        sendMany(queue, "a", "b");
        sendMany(queue, "c");
        send(queue, "d");
        MessageConsumer consumer = consumer(queue);
        String first = expect(consumer, "a").getStringProperty("JMSXProducerTXID");
        assertNotNull(first);
        assertEquals(first, expect(consumer, "b").getStringProperty("JMSXProducerTXID"));
        assertNotEquals(first, expect(consumer, "c").getStringProperty("JMSXProducerTXID"));
        assertNull(expect(consumer, "d").getStringProperty("JMSXProducerTXID"));
    }
}
