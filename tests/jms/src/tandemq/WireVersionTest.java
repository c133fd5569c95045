package tandemq;

import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import javax.jms.BytesMessage;
import javax.jms.DeliveryMode;
import javax.jms.Destination;
import javax.jms.InvalidClientIDException;
import javax.jms.JMSException;
import javax.jms.MapMessage;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.ObjectMessage;
import javax.jms.Session;
import javax.jms.StreamMessage;
import javax.jms.XASession;
import javax.transaction.xa.XAResource;
import org.apache.activemq.command.ActiveMQMessage;
import org.junit.Test;
import org.junit.runner.RunWith;
import org.junit.runners.Parameterized;

/** The basics, on every version of the protocol. */
@RunWith(Parameterized.class)
public class WireVersionTest extends JmsCase {
    private static final String UNICODE = "nul \0, \u00e9, \u20ac, \ud83d\ude00";
    private static final String COMPRESSIBLE = "again and ".repeat(2000);

    @Parameterized.Parameter public int version;

    @Parameterized.Parameters(name = "version {0}")
    public static List<Integer> versions() {
        return List.of(9, 10, 11, 12);
    }

    @Override
    String url() throws Exception {
        return Rig.master() + "?wireFormat.version=" + version;
    }

    @Test
    public void theClientsVersionIsAgreed() throws Exception {
        assertEquals(version, connection.getProtocolVersion());
        assertFalse(connection.getBrokerName().isEmpty());
    }

    private void checkBodies(Session from, boolean isCompressed) throws Exception {
        byte[] data = COMPRESSIBLE.getBytes(StandardCharsets.UTF_8);
        BytesMessage bytes = from.createBytesMessage();
        bytes.writeBytes(data);
        MapMessage map = from.createMapMessage();
        map.setLong("number", Long.MIN_VALUE);
        map.setBytes("data", data);
        StreamMessage stream = from.createStreamMessage();
        stream.writeDouble(0.25);
        stream.writeString(COMPRESSIBLE);
        ObjectMessage object = from.createObjectMessage(new ArrayList<>(List.of(COMPRESSIBLE, 7)));
        MessageProducer sender = from.createProducer(queue);
        for (Message message :
             List.of(from.createTextMessage(UNICODE + COMPRESSIBLE), bytes, map, stream, object))
            sender.send(message);

        MessageConsumer consumer = session.createConsumer(queue);
        Message text = receive(consumer);
        assertEquals(isCompressed, ((ActiveMQMessage)text).isCompressed());
        assertEquals(UNICODE + COMPRESSIBLE, body(text));
        bytes = (BytesMessage)receive(consumer);
        byte[] received = new byte[(int)bytes.getBodyLength()];
        bytes.readBytes(received);
        assertArrayEquals(data, received);
        map = (MapMessage)receive(consumer);
        assertEquals(Long.MIN_VALUE, map.getObject("number"));
        assertArrayEquals(data, map.getBytes("data"));
        stream = (StreamMessage)receive(consumer);
        assertEquals(0.25, stream.readObject());
        assertEquals(COMPRESSIBLE, stream.readString());
        assertEquals(List.of(COMPRESSIBLE, 7), ((ObjectMessage)receive(consumer)).getObject());
    }

    @Test
    public void allFiveBodyTypesArriveIntact() throws Exception {
        checkBodies(session, false);
    }

    @Test
    public void compressedBodiesArriveIntact() throws Exception {
        checkBodies(newSession(Session.AUTO_ACKNOWLEDGE, "jms.useCompression=true"), true);
    }

    @Test
    public void missingEmptyAndLargeBodiesStayAsTheyAre() throws Exception {
        String large = "0123456789".repeat(200_000);
        producer.send(queue, session.createMessage());
        send(queue, null, "", large);
        MessageConsumer consumer = session.createConsumer(queue);
        assertEquals(ActiveMQMessage.class, receive(consumer).getClass());
        expect(consumer, null, "", large);
    }

    @Test
    public void propertiesKeepTheirTypes() throws Exception {
        Object[] values = {true, (byte)-1, (short)300,       70000, Long.MAX_VALUE, 1.5f,
                           -0.1, "\u20ac", "x".repeat(9000), null};
        Message sent = text("typed");
        for (int i = 0; i < values.length; i++)
            sent.setObjectProperty("p" + i, values[i]);
        producer.send(queue, sent);
        Message received = expect(session.createConsumer(queue), "typed");
        for (int i = 0; i < values.length; i++)
            assertEquals(values[i], received.getObjectProperty("p" + i));
    }

    @Test
    public void headerFieldsArriveAsSent() throws Exception {
        Message sent = text("headers", "JMSXGroupID", "group", "JMSXGroupSeq", 5);
        sent.setJMSCorrelationID("correlation");
        sent.setJMSType("type");
        sent.setJMSReplyTo(topic);
        producer.send(queue, sent, DeliveryMode.PERSISTENT, 7, 3_600_000);
        Message received = expectDelivery(session.createConsumer(queue), "headers", 1);
        assertEquals(sent.getJMSMessageID(), received.getJMSMessageID());
        assertEquals(sent.getJMSTimestamp(), received.getJMSTimestamp());
        assertEquals(sent.getJMSExpiration(), received.getJMSExpiration());
        assertEquals(queue, received.getJMSDestination());
        assertEquals(topic, received.getJMSReplyTo());
        assertEquals("correlation", received.getJMSCorrelationID());
        assertEquals("type", received.getJMSType());
        assertEquals(7, received.getJMSPriority());
        assertEquals(DeliveryMode.PERSISTENT, received.getJMSDeliveryMode());
        assertEquals("group", received.getStringProperty("JMSXGroupID"));
        assertEquals(5, received.getIntProperty("JMSXGroupSeq"));
    }

    @Test
    public void otherVersionsAndEncodingsExchangeMessagesWithIt() throws Exception {
        for (String option :
             List.of("version=9", "version=12", "tightEncodingEnabled=false", "cacheEnabled=false",
                     "stackTraceEnabled=false", "sizePrefixDisabled=true")) {
            Session other =
                session(connectTo(Rig.master() + "?wireFormat." + option), Session.AUTO_ACKNOWLEDGE);
            MessageConsumer theirs = other.createConsumer(topic);
            MessageConsumer ours = session.createConsumer(topic);
            send(topic, "there");
            send(other, topic, "back");
            assertEquals(id, expect(theirs, "there", "back").getStringProperty("test"));
            assertEquals(id, expect(ours, "there", "back").getStringProperty("test"));
        }
    }

    @Test
    public void aDurableSubscriptionWithASelectorKeepsMessages() throws Exception {
        Session subscriber = newSession(Session.AUTO_ACKNOWLEDGE, "jms.clientID=" + id);
        subscriber.createDurableSubscriber(topic, "s", mine(), false).close();
        producer.send(topic, session.createTextMessage("without the property"));
        send(topic, "kept");
        MessageConsumer consumer = subscriber.createDurableSubscriber(topic, "s", mine(), false);
        expectOnly(consumer, topic, "kept");
        consumer.close();
        subscriber.unsubscribe("s");
    }

    @Test
    public void aRequestIsAnsweredThroughATemporaryQueue() throws Exception {
        Session server = newSession(Session.AUTO_ACKNOWLEDGE);
        MessageConsumer requests = server.createConsumer(queue);
        Message request = text("question");
        request.setJMSReplyTo(session.createTemporaryQueue());
        producer.send(queue, request);
        Destination replyTo = expect(requests, "question").getJMSReplyTo();
        send(server, replyTo, "answer");
        expect(session.createConsumer(request.getJMSReplyTo()), "answer");
    }

    @Test
    public void localAndXaTransactionsCommit() throws Exception {
        sendMany(queue, "local");
        XASession xa = connectXa().createXASession();
        Branch branch = new Branch(id);
        branch.enclose(xa.getXAResource(), () -> send(xa, queue, "xa"));
        assertEquals(XAResource.XA_OK, xa.getXAResource().prepare(branch));
        assertTrue(branch.isPreparedAt(xa.getXAResource()));
        xa.getXAResource().commit(branch, false);
        assertEquals(List.of("local", "xa"), browse(queue, null));
    }

    @Test
    public void aRejectedMessageIsDeadLettered() throws Exception {
        send(queue, "bad");
        reject(queue, "bad");
        assertEquals(queue, ((ActiveMQMessage)expect(deadLetters(), "bad")).getOriginalDestination());
    }

    @Test
    public void anErrorArrivesAsItsException() throws Exception {
        JMSException error =
            assertThrows(JMSException.class, () -> connect("jms.clientID=" + connection.getClientID()));
        /* The 6.x client renames an exception to its own package only in version 12. */
        boolean isRenamed = version == 12 || JMSException.class.getName().startsWith("javax");
        assertEquals(isRenamed, error instanceof InvalidClientIDException);
        assertTrue(error.toString(), error.toString().contains("InvalidClientIDException"));
    }
}
