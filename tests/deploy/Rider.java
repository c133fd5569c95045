import java.io.BufferedReader;
import java.io.InputStreamReader;
import javax.jms.*;
import org.apache.activemq.ActiveMQConnectionFactory;

/** URL, user and queue; the first line is the password. It sends each further line, and then prints it. */
public class Rider {
    public static void main(String[] words) throws Exception {
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in));
        Connection connection =
            new ActiveMQConnectionFactory(words[0]).createConnection(words[1], lines.readLine());
        Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        MessageProducer producer = session.createProducer(session.createQueue(words[2]));
        for (String line; (line = lines.readLine()) != null;) {
            producer.send(session.createTextMessage(line));
            System.out.println(line);
        }
        connection.close();
    }
}
