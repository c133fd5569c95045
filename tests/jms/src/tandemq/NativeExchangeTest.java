package tandemq;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNotEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.nio.charset.StandardCharsets;
import java.util.List;
import javax.jms.BytesMessage;
import javax.jms.DeliveryMode;
import javax.jms.Destination;
import javax.jms.InvalidDestinationException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.Queue;
import javax.jms.Session;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.Test;

/** Messages between JMS and the `tandemq` command. */
@OnlyTandemQ("ActiveMQ has no native protocol")
public class NativeExchangeTest extends JmsCase {
    private static void assertHas(String output, String... parts) {
        for (String part : parts)
            assertTrue(part + " is not in " + output, output.contains(part));
    }

    private static String receiveJson(String destination, int count) throws Exception {
        return Rig.tandemq("", "receive", destination, "--count", "" + count, "--json");
    }

    @Test
    public void aLineArrivesAsTextAndOtherBytesAsBytes() throws Exception {
        Rig.tandemq("\u00e9 \0 \ud83d\ude00\n\n", "send", "queue:" + id);
        Rig.tandemq(new byte[] {(byte)0xff, 1, '\n'}, "send", "queue:" + id);
        MessageConsumer consumer = consumer(queue);
        String first = expect(consumer, "\u00e9 \0 \ud83d\ude00").getJMSMessageID();
        assertNotEquals(first, expect(consumer, "").getJMSMessageID());
        BytesMessage bytes = (BytesMessage)receive(consumer);
        assertEquals(2, bytes.getBodyLength());
        assertEquals(0xff01, bytes.readUnsignedShort());
    }

    @Test
    public void nativePropertiesAndHeadersReachJmsAndItsSelectors() throws Exception {
        MessageConsumer subscriber =
            session.createConsumer(topic, "n = 7 AND JMSType = 'order' AND JMSPriority = 8");
        Rig.tandemq("skipped\n", "send", "topic:" + id);
        Rig.tandemq("a\n", "send", "topic:" + id, "--priority=8", "--ttl=1h", "--property=n:int=7",
                    "--property=x:real=0.5", "--property=b:bool=true", "--property=s=text",
                    "--property=JMSType=order", "--property=JMSCorrelationID=c",
                    "--property=JMSReplyTo=queue:" + id);
        Message message = expect(subscriber, "a");
        assertEquals(7, message.getLongProperty("n"));
        assertEquals(0.5, message.getObjectProperty("x"));
        assertEquals(true, message.getObjectProperty("b"));
        assertEquals("text", message.getObjectProperty("s"));
        assertEquals("c", message.getJMSCorrelationID());
        assertEquals(queue, message.getJMSReplyTo());
        assertEquals(topic, message.getJMSDestination());
        assertEquals(3_600_000, message.getJMSExpiration() - message.getJMSTimestamp());
    }

    @Test
    public void jmsPropertiesAndHeadersReachTheCommandAndItsSelectors() throws Exception {
        Message sent = text("\u00e9 \ud83d\ude00", "n", (short)7, "x", 0.5f, "b", true);
        sent.setJMSCorrelationID("c");
        sent.setJMSReplyTo(topic);
        send(queue, "skipped");
        producer.send(queue, sent, DeliveryMode.PERSISTENT, 2, 0);
        assertHas(Rig.tandemq("", "receive", "queue:" + id, "--count=1", "--json", "--selector=n = 7"),
                  "\"body\": \"\u00e9 \ud83d\ude00\"", "\"body_type\": \"text\"", "\"priority\": 2",
                  "\"n\": 7", "\"x\": 0.5", "\"b\": true", "\"JMSCorrelationID\": \"c\"",
                  "\"JMSReplyTo\": \"topic:" + id + "\"",
                  "\"JMSMessageID\": \"" + sent.getJMSMessageID() + "\"");
    }

    @Test
    public void compressedBodiesAreInflatedForTheCommand() throws Exception {
        Session compressing = newSession(Session.AUTO_ACKNOWLEDGE, "jms.useCompression=true");
        BytesMessage bytes = compressing.createBytesMessage();
        bytes.writeBytes("bytes".getBytes(StandardCharsets.UTF_8));
        send(compressing, queue, "text");
        compressing.createProducer(queue).send(bytes);
        assertEquals("text\nbytes\n", Rig.tandemq("", "receive", "queue:" + id, "--count=2"));
    }

    @Test
    public void theCommandNamesOtherBodyTypes() throws Exception {
        for (Message message : List.of(session.createMapMessage(), session.createStreamMessage(),
                                       session.createObjectMessage(1), session.createMessage()))
            producer.send(queue, message);
        assertHas(receiveJson("queue:" + id, 4), "\"map\"", "\"stream\"", "\"object\"", "\"empty\"");
    }

    @Test
    public void theCommandAnswersThroughTemporaryDestinations() throws Exception {
        for (Destination temporary :
             List.of(session.createTemporaryQueue(), session.createTemporaryTopic())) {
            MessageConsumer replies = session.createConsumer(temporary);
            Message request = text("question");
            request.setJMSReplyTo(temporary);
            producer.send(queue, request);
            String replyTo = receiveJson("queue:" + id, 1).split("\"JMSReplyTo\": \"")[1].split("\"")[0];
            Rig.tandemq("answer\n", "send", replyTo);
            expect(replies, "answer");
        }
    }

    @Test
    public void theCommandReadsAndDeletesAJmsSubscription() throws Exception {
        Session subscriber = newSession(Session.AUTO_ACKNOWLEDGE, "jms.clientID=" + id);
        subscriber.createDurableSubscriber(topic, "s").close();
        send(topic, "kept");
        assertEquals("kept\n", Rig.tandemq("", "receive", "topic:" + id, "--durable=s", "--client-id=" + id,
                                           "--count=1"));
        Rig.tandemq("", "unsubscribe", "--durable=s", "--client-id=" + id);
        assertThrows(InvalidDestinationException.class, () -> subscriber.unsubscribe("s"));
    }

    @Test
    public void deadLettersCrossInBothDirections() throws Exception {
        Queue origin = new ActiveMQQueue("own." + id);
        Rig.tandemq("native\n", "send", "queue:own." + id);
        reject(origin, "native");
        assertHas(receiveJson("queue:DLQ.own." + id, 1), "\"reason\": \"rejected\"",
                  "\"origin\": \"queue:own." + id + "\"", "RedeliveryPolicy");
        send(origin, "jms");
        Rig.tandemq("", "receive", "queue:own." + id, "--count=1", "--reject=no such order");
        Message dead = expect(consumer(new ActiveMQQueue("DLQ.own." + id)), "jms");
        assertHas(dead.getStringProperty("dlqDeliveryFailureCause"), "no such order");
    }

    @Test
    public void aSelectorFindsANativeMessageByTheIdThatJmsShows() throws Exception {
        Rig.tandemq("a\nb\n", "send", "queue:" + id);
        Rig.tandemq("c\n", "send", "queue:" + id, "--property=JMSMessageID=order-1");
        Session peeking = newSession(Session.CLIENT_ACKNOWLEDGE);
        MessageConsumer consumer = peeking.createConsumer(queue);
        for (String body : List.of("a", "b", "c")) {
            String shown = expect(consumer, body).getJMSMessageID();
            assertEquals(shown, List.of(body), browse(queue, "JMSMessageID = '" + shown + "'"));
        }
        assertEquals(List.of("c"), browse(queue, "JMSMessageID = 'order-1'"));
    }
}
