package tandemq;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import javax.jms.JMSException;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQXAConnectionFactory;

/**
 * A role, and behind plus signs how the application plays it:
 * <ul>
 * <li>each: it acknowledges every message by itself; batches: it acknowledges ranges outside transactions
 * <li>sorts: its client sorts by priority; urgent: it sends with two priorities
 * <li>listens: it has a listener; stays: it keeps its session after an error
 * <li>shares: it uses one connection with all that have the same habits
 * </ul>
 */
record Habits(List<String> words) {
    private static final int REDELIVERY_DELAY_MS = 10; /* long enough for connections to break in */
    private static final Map<Habits, ActiveMQConnection> SHARED = new HashMap<>();

    static Habits of(String text) {
        return new Habits(List.of(text.split("\\+")));
    }

    String role() {
        return words.get(0);
    }

    boolean has(String habit) {
        return words.contains(habit);
    }

    boolean isTransacted() {
        return has("transact") || has("xa");
    }

    int acknowledgement() {
        if (isTransacted())
            return Session.SESSION_TRANSACTED;
        if (has("each"))
            return org.apache.activemq.ActiveMQSession.INDIVIDUAL_ACKNOWLEDGE;
        return has("batches") ? Session.CLIENT_ACKNOWLEDGE : Session.AUTO_ACKNOWLEDGE;
    }

    /** The client gives up on a message after its default number of redeliveries. */
    ActiveMQConnection connect(String url) throws JMSException {
        if (SHARED.containsKey(this))
            return SHARED.get(this);
        ActiveMQConnectionFactory factory =
            has("xa") ? new ActiveMQXAConnectionFactory(url) : new ActiveMQConnectionFactory(url);
        factory.getPrefetchPolicy().setAll(32);
        factory.getRedeliveryPolicy().setInitialRedeliveryDelay(REDELIVERY_DELAY_MS);
        factory.getRedeliveryPolicy().setRedeliveryDelay(REDELIVERY_DELAY_MS);
        factory.setTransactedIndividualAck(has("each"));
        factory.setMessagePrioritySupported(has("sorts"));
        ActiveMQConnection connection = (ActiveMQConnection)factory.createConnection();
        if (has("shares"))
            SHARED.put(this, connection);
        return connection;
    }
}
