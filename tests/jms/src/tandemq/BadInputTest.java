package tandemq;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.net.Socket;
import java.net.URI;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicLong;
import javax.jms.Destination;
import javax.jms.InvalidClientIDException;
import javax.jms.InvalidDestinationException;
import javax.jms.InvalidSelectorException;
import javax.jms.JMSException;
import javax.jms.Queue;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQMessageConsumer;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTempQueue;
import org.apache.activemq.command.ConnectionError;
import org.apache.activemq.command.ConsumerInfo;
import org.apache.activemq.command.MessageAck;
import org.apache.activemq.command.SessionInfo;
import org.junit.Test;

/** Requests that the broker must refuse, and bytes that it must not pass on. */
public class BadInputTest extends JmsCase {
    /** A client that unmarshals this exception's name makes one, which is counted. */
    public static final class CountedException extends Exception {
        private static final long serialVersionUID = 1;
        static final List<String> made = new CopyOnWriteArrayList<>();

        public CountedException(String text) {
            super(text);
            made.add(text);
        }
    }

    private final AtomicLong consumers = new AtomicLong(1000);

    /** The stock client parses a selector before it sends it, so this goes around that. */
    private void subscribeWith(String selector) throws JMSException {
        ConsumerInfo info =
            new ConsumerInfo(new SessionInfo(connection.getConnectionInfo(), 1), consumers.incrementAndGet());
        info.setDestination(new ActiveMQQueue(id + ".selected"));
        info.setSelector(selector);
        connection.syncSendPacket(info);
    }

    @Test
    public void anInvalidSelectorIsRefused() throws Exception {
        subscribeWith("a = 1");
        for (String selector :
             List.of("a =", "a = 'open", "(a = 1", "a = 1)", "a LIKE 5", "a IN ()", "a BETWEEN 1", "1 + 2",
                     "a == 1", "a LIKE 'x' ESCAPE 'ab'", "'text'", "a = 1 AND", "a # 1"))
            assertThrows(selector, InvalidSelectorException.class, () -> subscribeWith(selector));
        expectQueue(queue);
    }

    @Test
    @OnlyTandemQ("ActiveMQ states no limits for selectors")
    public void aSelectorThatIsTooLongOrTooDeepIsRefused() throws Exception {
        subscribeWith("(".repeat(20) + "a = '"
                      + "x".repeat(2000) + "'"
                      + ")".repeat(20));
        for (String selector : List.of("a = '"
                                           + "x".repeat(32 * 1024) + "'",
                                       "(".repeat(1000) + "a = 1"
                                           + ")".repeat(1000),
                                       "NOT ".repeat(1000) + "a"))
            assertThrows(InvalidSelectorException.class, () -> subscribeWith(selector));
        expectQueue(queue);
    }

    @Test
    public void aClientIdBelongsToOneConnectionAtATime() throws Exception {
        ActiveMQConnection first = connect("jms.clientID=" + id);
        assertThrows(InvalidClientIDException.class, () -> connect("jms.clientID=" + id));
        roundTrip(first);
        first.close();
        assertEquals(id, connect("jms.clientID=" + id).getClientID());
    }

    @Test
    public void anUnknownSubscriptionCannotBeDeleted() throws Exception {
        Session subscriber = newSession(Session.AUTO_ACKNOWLEDGE, "jms.clientID=" + id);
        assertThrows(InvalidDestinationException.class, () -> subscriber.unsubscribe("unknown"));
    }

    @Test
    public void anUnknownTemporaryQueueTakesNoMessage() throws Exception {
        Destination unknown = new ActiveMQTempQueue("ID:nobody-1:1:1");
        assertThrows(InvalidDestinationException.class, () -> send(unknown, "a"));
        Session unadvised = newSession(Session.AUTO_ACKNOWLEDGE, "jms.watchTopicAdvisories=false");
        JMSException refusal =
            assertThrows(JMSException.class, () -> unadvised.createProducer(null).send(unknown, text("a")));
        assertTrue(refusal.getMessage(), refusal.getMessage().contains("ID:nobody-1:1:1"));
    }

    @Test
    public void aFailedAsynchronousSendIsReported() throws Exception {
        ActiveMQConnection other = connect("jms.watchTopicAdvisories=false", "jms.useAsyncSend=true");
        CompletableFuture<JMSException> reported = new CompletableFuture<>();
        other.setExceptionListener(reported::complete);
        session(other, Session.AUTO_ACKNOWLEDGE)
            .createProducer(null)
            .send(new ActiveMQTempQueue("ID:nobody-1:1:1"), text("a"));
        assertTrue(reported.get().getMessage(), reported.get().getMessage().contains("ID:nobody-1:1:1"));
    }

    @Test
    @OnlyTandemQ("ActiveMQ takes names of any length")
    public void anOverlongNameIsRefused() throws Exception {
        Queue overlong = new ActiveMQQueue("x".repeat(256));
        assertThrows(InvalidDestinationException.class, () -> send(overlong, "a"));
        assertThrows(InvalidDestinationException.class, () -> session.createConsumer(overlong));
    }

    @Test
    @OnlyTandemQ("ActiveMQ passes a message's data structure on")
    public void anExceptionInsideAMessageReachesNoConsumer() throws Exception {
        ConnectionError nested = new ConnectionError();
        nested.setException(new CountedException(id));
        ActiveMQMessage message = (ActiveMQMessage)text("carrier");
        message.setDataStructure(nested);
        producer.send(queue, message);
        assertNull(((ActiveMQMessage)expect(consumer(queue), "carrier")).getDataStructure());
        assertEquals(1, Collections.frequency(CountedException.made, id));
    }

    @Test
    public void theCauseOfARejectionIsPassedOnAsTextOnly() throws Exception {
        send(queue, "bad");
        ActiveMQMessageConsumer consumer =
            (ActiveMQMessageConsumer)session(connection, Session.CLIENT_ACKNOWLEDGE).createConsumer(queue);
        MessageAck poison =
            new MessageAck((ActiveMQMessage)expect(consumer, "bad"), MessageAck.POISON_ACK_TYPE, 1);
        poison.setConsumerId(consumer.getConsumerId());
        poison.setPoisonCause(new CountedException(id));
        connection.syncSendPacket(poison);
        String cause = expect(deadLetters(), "bad").getStringProperty("dlqDeliveryFailureCause");
        assertTrue(cause, cause.contains(id));
        assertEquals(1, Collections.frequency(CountedException.made, id));
    }

    @Test
    public void junkEndsOnlyItsOwnConnection() throws Exception {
        URI address = new URI(Rig.master());
        try (Socket socket = new Socket(address.getHost(), address.getPort())) {
            socket.setSoTimeout((int)PATIENCE_MS);
            socket.getOutputStream().write(new byte[] {0, 0, 0, 1, (byte)250});
            socket.getInputStream().readAllBytes();
        }
        expectQueue(queue);
    }
}
