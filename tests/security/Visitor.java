import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import javax.jms.*;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQXAConnectionFactory;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.XATransactionId;

/**
 * For each line of tab-separated URL, user, password, operation and destination, it tries that on a
 * connection of its own, and prints "ok", "denied" or what else happened.
 */
public class Visitor {
    public static void main(String[] none) throws Exception {
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = lines.readLine()) != null;)
            System.out.println(visit(line.split("\t", -1)));
    }

    private static String visit(String[] words) throws JMSException {
        ActiveMQConnection connection = null;
        try {
            ConnectionFactory factory = words[3].startsWith("xa-") ? new ActiveMQXAConnectionFactory(words[0])
                                                                   : new ActiveMQConnectionFactory(words[0]);
            connection =
                (ActiveMQConnection)factory.createConnection(words[1].isEmpty() ? null : words[1], words[2]);
            connection.setClientID("visitor");
            connection.start();
            return act(connection, words[3],
                       ActiveMQDestination.createDestination(words[4], ActiveMQDestination.QUEUE_TYPE));
        } catch (JMSSecurityException e) {
            return "denied";
        } catch (JMSException | XAException e) {
            return e.getCause() instanceof JMSSecurityException ? "denied" : e.toString();
        } finally {
            if (connection != null && !connection.isTransportFailed())
                connection.close();
        }
    }

    private static String act(ActiveMQConnection connection, String operation,
                              ActiveMQDestination destination) throws JMSException, XAException {
        if (operation.startsWith("xa-"))
            return actOnBranch(((XAConnection)connection).createXASession(), operation, destination);
        Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        switch (operation) {
        case "send" -> session.createProducer(null).send(destination, session.createTextMessage("x"));
        case "produce" -> session.createProducer(destination);
        case "consume" -> session.createConsumer(destination);
        case "browse" -> session.createBrowser((Queue)destination).getEnumeration();
        case "subscribe" -> session.createDurableSubscriber((Topic)destination, "kept").close();
        case "unsubscribe" -> session.unsubscribe("kept");
        case "delete" -> connection.destroyDestination(destination);
        case "ask" -> {
            TemporaryQueue replies = session.createTemporaryQueue();
            session.createProducer(replies).send(session.createTextMessage("x"));
            session.createConsumer(replies).receive();
        }
        default -> throw new IllegalArgumentException(operation);
        }
        return "ok";
    }

    private static String actOnBranch(XASession session, String operation, Destination destination) throws JMSException, XAException {
        XAResource resource = session.getXAResource();
        XATransactionId xid = new XATransactionId();
        xid.setGlobalTransactionId(new byte[] {1});
        xid.setBranchQualifier(new byte[] {2});
        switch (operation) {
        case "xa-prepare" -> {
            resource.start(xid, XAResource.TMNOFLAGS);
            session.createProducer(destination).send(session.createTextMessage("x"));
            resource.end(xid, XAResource.TMSUCCESS);
            resource.prepare(xid);
        }
        case "xa-commit" -> resource.commit(xid, false);
        case "xa-rollback" -> resource.rollback(xid);
        default -> {
            return resource.recover(XAResource.TMSTARTRSCAN).length + " branches";
        }
        }
        return "ok";
    }
}
