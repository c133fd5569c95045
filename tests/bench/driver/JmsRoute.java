import jakarta.jms.Connection;
import jakarta.jms.DeliveryMode;
import jakarta.jms.ExceptionListener;
import jakarta.jms.JMSException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Session;
import java.util.ArrayList;
import java.util.List;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQMessageProducer;
import org.apache.activemq.AsyncCallback;
import org.apache.activemq.command.ActiveMQBytesMessage;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.apache.activemq.util.ByteSequence;

/** ActiveMQ's OpenWire client: a queue, or for several subscribers a topic with durable subscriptions. */
final class JmsRoute implements Route {
    private static final String SUBSCRIPTION = "bench";

    private final Plan plan;
    private final ActiveMQConnectionFactory factory;
    private final ActiveMQDestination destination;
    private final List<Connection> connections = new ArrayList<>();
    private final List<Action> unsubscriptions = new ArrayList<>();

    JmsRoute(Plan plan) {
        this.plan = plan;
        destination =
            plan.fansOut() ? new ActiveMQTopic(plan.destination()) : new ActiveMQQueue(plan.destination());
        factory = new ActiveMQConnectionFactory("tcp://" + plan.host() + ":61616?ioBufferSize=65536");
        factory.getPrefetchPolicy().setAll(plan.prefetch());
        factory.setWatchTopicAdvisories(false);
        factory.setCopyMessageOnSend(false);
        factory.setAlwaysSessionAsync(false); // listeners run on the connection's thread
        factory.setCheckForDuplicates(false); // or the client would hide them from the verification
    }

    private Connection connect(ExceptionListener listener) throws JMSException {
        Connection connection = factory.createConnection();
        connections.add(connection);
        connection.setExceptionListener(listener);
        return connection;
    }

    @Override
    public Sender sender(Outcomes outcomes) throws JMSException {
        boolean transacted = plan.transaction() > 0;
        Session session = connect(outcomes::failed).createSession(transacted, Session.AUTO_ACKNOWLEDGE);
        ActiveMQMessageProducer producer = (ActiveMQMessageProducer)session.createProducer(destination);
        producer.setDeliveryMode(DeliveryMode.PERSISTENT);
        producer.setDisableMessageTimestamp(true);
        if (transacted)
            return transactedSender(session, producer, outcomes);
        return (body, serial) -> producer.send(messageOf(session, body), new AsyncCallback() {
            @Override
            public void onSuccess() {
                outcomes.confirmed(serial);
            }

            @Override
            public void onException(JMSException cause) {
                outcomes.failed(cause);
            }
        });
    }

    private Sender transactedSender(Session session, ActiveMQMessageProducer producer, Outcomes outcomes) {
        List<Long> uncommitted = new ArrayList<>();
        return new Sender() {
            @Override
            public void send(byte[] body, long serial) throws JMSException {
                producer.send(messageOf(session, body));
                uncommitted.add(serial);
                if (uncommitted.size() == plan.transaction())
                    flush();
            }

            @Override
            public void flush() throws JMSException {
                session.commit();
                uncommitted.forEach(outcomes::confirmed);
                uncommitted.clear();
            }
        };
    }

    /** The message borrows the body, where writeBytes would copy it. */
    private static ActiveMQBytesMessage messageOf(Session session, byte[] body) throws JMSException {
        ActiveMQBytesMessage message = (ActiveMQBytesMessage)session.createBytesMessage();
        message.setContent(new ByteSequence(body));
        return message;
    }

    @Override
    public void subscribe(int index, Inbox inbox) throws JMSException {
        Connection connection = connect(inbox::failed);
        connection.setClientID(plan.destination() + "-" + index);
        Session session = connection.createSession(false, Session.CLIENT_ACKNOWLEDGE);
        MessageConsumer consumer = destination instanceof ActiveMQTopic topic
                                       ? session.createDurableSubscriber(topic, SUBSCRIPTION)
                                       : session.createConsumer(destination);
        consumer.setMessageListener(message -> {
            try {
                ByteSequence body = ((ActiveMQBytesMessage)message).getContent();
                body.compact();
                inbox.accept(body.data, body.length, message::acknowledge);
            } catch (RuntimeException e) {
                inbox.failed(e);
            }
        });
        connection.start();
        if (plan.fansOut())
            unsubscriptions.add(() -> {
                consumer.close();
                session.unsubscribe(SUBSCRIPTION);
            });
    }

    @Override
    public void close() throws Exception {
        for (Action unsubscribe : unsubscriptions)
            unsubscribe.run();
        for (Connection connection : connections)
            connection.close();
    }
}
