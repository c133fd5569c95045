package tandemq;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.util.List;
import javax.jms.DeliveryMode;
import javax.jms.Destination;
import javax.jms.InvalidDestinationException;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.Session;
import javax.jms.TemporaryQueue;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.command.ActiveMQDestination;
import org.junit.Test;

/** Temporary queues and topics. */
public class TemporaryTest extends JmsCase {
    /** Such a client leaves it to the broker to say that a temporary destination is gone. */
    private static final String UNADVISED = "jms.watchTopicAdvisories=false";

    private boolean isRefused(Session through, Destination to) {
        try {
            send(through, to, "probe");
            return false;
        } catch (JMSException e) {
            return true;
        }
    }

    @Test
    public void aLaterConnectionCanSendToThem() throws Exception {
        for (Destination temporary :
             List.of(session.createTemporaryQueue(), session.createTemporaryTopic())) {
            MessageConsumer consumer = session.createConsumer(temporary);
            ActiveMQConnection other = connect();
            waitUntil("the advisory", () -> !other.isDeleted((ActiveMQDestination)temporary));
            send(session(other, Session.AUTO_ACKNOWLEDGE), temporary, "hello");
            assertEquals(temporary, expect(consumer, "hello").getJMSDestination());
        }
    }

    @Test
    @OnlyTandemQ("in ActiveMQ the advisory may be overtaken")
    public void theAdvisoryPrecedesEveryMessageThatNamesOne() throws Exception {
        Session server = newSession(Session.AUTO_ACKNOWLEDGE);
        MessageConsumer requests = server.createConsumer(queue);
        for (String number : numbered(30)) {
            Message request = text(number);
            TemporaryQueue replies = session.createTemporaryQueue();
            request.setJMSReplyTo(replies);
            producer.send(queue, request, DeliveryMode.NON_PERSISTENT, 4, 0);
            send(server, expect(requests, number).getJMSReplyTo(), number);
            MessageConsumer consumer = session.createConsumer(replies);
            expect(consumer, number);
            consumer.close();
            replies.delete();
        }
    }

    @Test
    public void onlyTheOwnerConsumes() throws Exception {
        TemporaryQueue temporary = session.createTemporaryQueue();
        assertThrows(InvalidDestinationException.class, () -> consumer(temporary));
    }

    @Test
    public void aDeletedOneTakesNoMessages() throws Exception {
        TemporaryQueue temporary = session.createTemporaryQueue();
        ActiveMQConnection advised = connect();
        waitUntil("its advisory", () -> !advised.isDeleted((ActiveMQDestination)temporary));
        temporary.delete();
        assertTrue(isRefused(newSession(Session.AUTO_ACKNOWLEDGE, UNADVISED), temporary));
        waitUntil("the advisory of its end", () -> advised.isDeleted((ActiveMQDestination)temporary));
    }

    @Test
    public void itGoesWhenItsOwnerCloses() throws Exception {
        ActiveMQConnection owner = connect();
        Destination temporary = session(owner, Session.AUTO_ACKNOWLEDGE).createTemporaryTopic();
        Session other = newSession(Session.AUTO_ACKNOWLEDGE, UNADVISED);
        assertFalse(isRefused(other, temporary));
        owner.close();
        assertTrue(isRefused(other, temporary));
    }

    @Test
    public void itGoesWhenItsOwnerDies() throws Exception {
        ActiveMQConnection owner = connect();
        Destination temporary = session(owner, Session.AUTO_ACKNOWLEDGE).createTemporaryQueue();
        Session other = newSession(Session.AUTO_ACKNOWLEDGE, UNADVISED);
        assertFalse(isRefused(other, temporary));
        crash(owner);
        waitUntil("a refusal", () -> isRefused(other, temporary));
    }

    /** The C++ client does so when it closes. */
    @Test
    public void itsOwnerCanDeleteItUnderItsOwnConsumer() throws Exception {
        TemporaryQueue temporary = session.createTemporaryQueue();
        session.createConsumer(temporary);
        connection.destroyDestination((ActiveMQDestination)temporary);
        assertTrue(isRefused(newSession(Session.AUTO_ACKNOWLEDGE, UNADVISED), temporary));
    }
}
