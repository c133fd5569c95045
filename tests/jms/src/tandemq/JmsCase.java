package tandemq;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNotNull;

import java.net.Socket;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Enumeration;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.IntStream;
import javax.jms.DeliveryMode;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.QueueBrowser;
import javax.jms.Session;
import javax.jms.TextMessage;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQXAConnection;
import org.apache.activemq.ActiveMQXAConnectionFactory;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.apache.activemq.transport.tcp.TcpTransport;
import org.junit.After;
import org.junit.Before;

/** What the JMS tests share. */
public abstract class JmsCase extends Case {
    static final String MARKER = "the end";
    static final Queue DEAD_LETTERS = new ActiveMQQueue("ActiveMQ.DLQ");

    final ActiveMQQueue queue = new ActiveMQQueue(id);
    final ActiveMQTopic topic = new ActiveMQTopic(id);

    ActiveMQConnection connection;
    Session session;          /* of `connection`; it acknowledges automatically */
    MessageProducer producer; /* of `session`; it has no destination */

    private final List<ActiveMQConnection> connections = new CopyOnWriteArrayList<>();

    String url() throws Exception {
        return Rig.master();
    }

    @Before
    public void open() throws Exception {
        connection = connect();
        session = session(connection, Session.AUTO_ACKNOWLEDGE);
        producer = session.createProducer(null);
    }

    @After
    public void closeAll() {
        for (ActiveMQConnection opened : connections) {
            try {
                opened.close();
            } catch (JMSException e) {
                /* Some tests break their connections. */
            }
        }
    }

    /* Connections. An option is a part of a URL's query, such as "jms.useCompression=true". */

    static String withOptions(String url, String... options) {
        return options.length == 0 ? url : url + (url.contains("?") ? "&" : "?") + String.join("&", options);
    }

    ActiveMQConnection connect(String... options) throws Exception {
        return connectTo(withOptions(url(), options));
    }

    ActiveMQConnection connectTo(String url) throws JMSException {
        return start((ActiveMQConnection) new ActiveMQConnectionFactory(url).createConnection());
    }

    ActiveMQXAConnection connectXa(String... options) throws Exception {
        ActiveMQXAConnectionFactory factory = new ActiveMQXAConnectionFactory(withOptions(url(), options));
        return start((ActiveMQXAConnection)factory.createXAConnection());
    }

    private <T extends ActiveMQConnection> T start(T opened) throws JMSException {
        connections.add(opened);
        opened.setTrustedPackages(List.of("java.lang", "java.util"));
        opened.start();
        return opened;
    }

    /** Ends a connection as the death of its process would. */
    static void crash(ActiveMQConnection victim) throws Exception {
        victim.getTransport().narrow(TcpTransport.class).narrow(Socket.class).close();
    }

    /** Returns once the broker has handled all that the connection has written. */
    static void roundTrip(ActiveMQConnection through) throws JMSException {
        session(through, Session.AUTO_ACKNOWLEDGE).createTemporaryQueue();
    }

    static Session session(ActiveMQConnection of, int mode) throws JMSException {
        return of.createSession(mode == Session.SESSION_TRANSACTED, mode);
    }

    /** On a connection of its own. */
    Session newSession(int mode, String... options) throws Exception {
        return session(connect(options), mode);
    }

    /** On a connection of its own; it acknowledges automatically. */
    MessageConsumer consumer(Destination from, String... options) throws Exception {
        return newSession(Session.AUTO_ACKNOWLEDGE, options).createConsumer(from);
    }

    static String prefetch(int messages) {
        return "jms.prefetchPolicy.all=" + messages;
    }

    /** The client replays at once, and gives up on a message after that many replays. */
    static String redeliveries(int most) {
        return "jms.redeliveryPolicy.initialRedeliveryDelay=0&jms.redeliveryPolicy.redeliveryDelay=0"
            + "&jms.redeliveryPolicy.maximumRedeliveries=" + most;
    }

    /* Sending. */

    /** Properties are given as names and values in turn. The property `test` holds the id. */
    TextMessage text(String body, Object... properties) throws JMSException {
        TextMessage message = session.createTextMessage(body);
        message.setStringProperty("test", id);
        for (int i = 0; i < properties.length; i += 2)
            message.setObjectProperty((String)properties[i], properties[i + 1]);
        return message;
    }

    void send(Destination to, String... bodies) throws JMSException {
        for (String body : bodies)
            producer.send(to, text(body));
    }

    void send(Session through, Destination to, String... bodies) throws JMSException {
        MessageProducer sender = through.createProducer(to);
        for (String body : bodies)
            sender.send(text(body));
    }

    /** In one transaction, which is quicker. */
    void sendMany(Destination to, String... bodies) throws JMSException {
        Session batch = session(connection, Session.SESSION_TRANSACTED);
        send(batch, to, bodies);
        batch.commit();
        batch.close();
    }

    void sendExpiring(Destination to, String body, long timeToLiveMs) throws JMSException {
        producer.send(to, text(body), DeliveryMode.PERSISTENT, Message.DEFAULT_PRIORITY, timeToLiveMs);
    }

    static String[] numbered(int count) {
        return IntStream.range(0, count).mapToObj(Integer::toString).toArray(String[] ::new);
    }

    /* Receiving. */

    static Message receive(MessageConsumer from) throws JMSException {
        Message message = from.receive(PATIENCE_MS);
        assertNotNull("no message came", message);
        return message;
    }

    static String body(Message message) throws JMSException {
        return ((TextMessage)message).getText();
    }

    /** Returns the last of them. */
    static Message expect(MessageConsumer from, String... bodies) throws JMSException {
        Message message = null;
        for (String expected : bodies) {
            message = from.receive(PATIENCE_MS);
            assertNotNull("\"" + expected + "\" did not come", message);
            assertEquals(expected, body(message));
        }
        return message;
    }

    /** `count` is 1 for a first delivery. */
    static Message expectDelivery(MessageConsumer from, String body, int count) throws JMSException {
        Message message = expect(from, body);
        assertEquals("deliveries of " + body, count, message.getIntProperty("JMSXDeliveryCount"));
        assertEquals("the mark of " + body, count > 1, message.getJMSRedelivered());
        return message;
    }

    /** A marker that is sent behind them proves that there is nothing else. */
    Message expectOnly(MessageConsumer from, Destination source, String... bodies) throws JMSException {
        send(source, MARKER);
        expect(from, bodies);
        return expect(from, MARKER);
    }

    /** Empties the queue. */
    void expectQueue(Destination from, String... bodies) throws JMSException {
        MessageConsumer consumer = session.createConsumer(from);
        expectOnly(consumer, from, bodies);
        consumer.close();
    }

    static List<String> receiveUntilMarker(MessageConsumer from) throws JMSException {
        List<String> bodies = new ArrayList<>();
        for (String body = body(receive(from)); !body.equals(MARKER); body = body(receive(from)))
            bodies.add(body);
        return bodies;
    }

    /** For messages whose order is not promised. */
    static List<String> receiveSorted(MessageConsumer from, int count) throws JMSException {
        List<String> bodies = new ArrayList<>();
        while (bodies.size() < count)
            bodies.add(body(receive(from)));
        Collections.sort(bodies);
        return bodies;
    }

    List<String> browse(Queue from, String selector) throws JMSException {
        List<String> bodies = new ArrayList<>();
        QueueBrowser browser = session.createBrowser(from, selector);
        for (Enumeration<?> messages = browser.getEnumeration(); messages.hasMoreElements();)
            bodies.add(body((Message)messages.nextElement()));
        browser.close();
        return bodies;
    }

    /** A selector for this test's messages in a shared queue. */
    String mine() {
        return "test = '" + id + "'";
    }

    MessageConsumer deadLetters() throws Exception {
        return newSession(Session.AUTO_ACKNOWLEDGE).createConsumer(DEAD_LETTERS, mine());
    }

    /** Makes the client give up on the queue's first message. */
    void reject(Queue from, String body) throws Exception {
        ActiveMQConnection rejecter = connect(redeliveries(0), prefetch(0));
        Session transacted = session(rejecter, Session.SESSION_TRANSACTED);
        expect(transacted.createConsumer(from), body);
        transacted.rollback();
        rejecter.close();
    }
}
