import java.util.HexFormat;
import javax.jms.*;
import org.apache.activemq.ActiveMQConnectionFactory;

/**
 * The JMS side of test_mapping.py. Given a URL and queues, it describes one message of the queue "jms", and
 * then sends a message of each kind of body but text to each queue, printing their ids.
 */
public class Bodies {
    public static void main(String[] words) throws JMSException {
        Connection connection = new ActiveMQConnectionFactory(words[0]).createConnection();
        connection.start();
        Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        describe((BytesMessage)session.createConsumer(session.createQueue("jms")).receive());
        for (int next = 1; next < words.length; next++)
            sendEachKind(session, session.createProducer(session.createQueue(words[next])));
        connection.close();
    }

    private static void describe(BytesMessage message) throws JMSException {
        byte[] body = new byte[(int)message.getBodyLength()];
        message.readBytes(body);
        System.out.println(String.join(
            " ", HexFormat.of().formatHex(body), message.getJMSMessageID(), "" + message.getJMSDeliveryMode(),
            message.getStringProperty("JMSXAppID"), message.getStringProperty("JMSXUserID")));
    }

    private static void sendEachKind(Session session, MessageProducer producer) throws JMSException {
        BytesMessage bytes = session.createBytesMessage();
        bytes.writeBytes(new byte[] {0, -1});
        MapMessage map = session.createMapMessage();
        map.setInt("k", 7);
        StreamMessage stream = session.createStreamMessage();
        stream.writeInt(7);
        for (Message message : new Message[] {bytes, map, stream, session.createObjectMessage("o")}) {
            producer.send(message);
            System.out.println(message.getJMSMessageID());
        }
    }
}
