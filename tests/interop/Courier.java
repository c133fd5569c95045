import javax.jms.*;
import org.apache.activemq.ActiveMQConnectionFactory;

/**
 * The JMS side of test_protocols.py: URL, then the queues to send the sample to, then "--", then the queues
 * to read one message from. Each of those is printed as a line of tab-separated fields.
 */
public class Courier {
    public static void main(String[] words) throws JMSException {
        Connection connection = new ActiveMQConnectionFactory(words[0]).createConnection();
        connection.start();
        Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        int next = 1;
        for (; !words[next].equals("--"); next++)
            send(session, words[next]);
        for (next++; next < words.length; next++)
            print((TextMessage)session.createConsumer(session.createQueue(words[next])).receive());
        connection.close();
    }

    private static void send(Session session, String queue) throws JMSException {
        TextMessage message = session.createTextMessage("h\u00e9llo");
        message.setJMSType("order");
        message.setJMSCorrelationID("c1");
        message.setJMSReplyTo(session.createQueue("replies"));
        message.setStringProperty("colour", "red");
        session.createProducer(session.createQueue(queue))
            .send(message, DeliveryMode.PERSISTENT, 7, 3_600_000);
    }

    private static void print(TextMessage message) throws JMSException {
        String line =
            String.join("\t", message.getText(), message.getJMSType(), message.getJMSCorrelationID(),
                        ((Queue)message.getJMSReplyTo()).getQueueName(), message.getStringProperty("colour"),
                        "" + message.getJMSPriority(), "" + message.getJMSExpiration());
        System.out.writeBytes((line + "\n").getBytes(java.nio.charset.StandardCharsets.UTF_8));
    }
}
