import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.logging.Handler;
import java.util.logging.Level;
import java.util.logging.LogManager;
import java.util.logging.LogRecord;
import java.util.logging.Logger;
import java.util.stream.Collectors;
import javax.jms.JMSException;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Session;
import javax.jms.TextMessage;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.transport.DefaultTransportListener;
import org.apache.activemq.transport.failover.FailoverTransport;
import org.apache.activemq.transport.tcp.TcpTransport;

/**
 * JMS connections that another process works through lines. It reads "NAME VERB ARGUMENT", does that on a
 * thread of its own, and prints "NAME ok TEXT" or "NAME failed TEXT". A connection uses the queue of its
 * name.
 */
public final class Remote {
    private static final Map<String, Remote> remotes = new ConcurrentHashMap<>();
    private static final List<LogRecord> warnings = new CopyOnWriteArrayList<>();

    private final List<Long> interruptions = new CopyOnWriteArrayList<>();
    private final List<Long> resumptions = new CopyOnWriteArrayList<>();
    private final String name;
    private ActiveMQConnection connection;
    private FailoverTransport failover;
    private Session session;
    private MessageProducer producer;
    private MessageConsumer consumer;
    private volatile String exception = "";

    private Remote(String name) {
        this.name = name;
    }

    private void open(String url) throws JMSException {
        connection = (ActiveMQConnection) new ActiveMQConnectionFactory(url).createConnection();
        failover = connection.getTransport().narrow(FailoverTransport.class);
        connection.setExceptionListener(e -> exception = e.toString());
        connection.start();
        session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        producer = session.createProducer(session.createQueue(name));
        consumer = session.createConsumer(session.createQueue(name));
        connection.addTransportListener(new DefaultTransportListener() {
            @Override
            public void transportInterupted() {
                interruptions.add(System.nanoTime());
            }

            @Override
            public void transportResumed() {
                resumptions.add(System.nanoTime());
            }
        });
    }

    private static String warningsWith(String text) {
        return warnings.stream()
            .filter(warning -> warning.getMessage().contains(text))
            .map(warning -> warning.getMillis() + " " + warning.getMessage())
            .collect(Collectors.joining("\t"));
    }

    private Object ask(String verb, String argument) throws JMSException {
        URI uri = failover == null ? null : failover.getConnectedTransportURI();
        return switch (verb) {
        case "receive" -> ((TextMessage)consumer.receive()).getText(); case "host" -> uri == null ? "":
            uri.getHost();
            case "backups" -> failover.getCurrentBackups();
            case "connection_timeout" -> failover.narrow(TcpTransport.class).getConnectionTimeout();
            case "interruptions" -> interruptions;
            case "resumptions" -> resumptions;
            case "exception" -> exception;
            case "warnings" -> warningsWith(argument);
            default -> throw new IllegalArgumentException(verb);
        };
    }

    private Object perform(String verb, String argument) throws JMSException {
        switch (verb) {
        case "open" -> open(argument);
        case "send" -> producer.send(session.createTextMessage(argument));
        case "close" -> connection.close();
        default -> {
            return ask(verb, argument);
        }
        }
        return "";
    }

    private void answer(String verb, String argument) {
        try {
            System.out.println(name + " ok " + perform(verb, argument));
        } catch (JMSException | RuntimeException e) {
            System.out.println(name + " failed " + e.toString().replace('\n', ' '));
        }
    }

    private static void collectWarnings() {
        LogManager.getLogManager().reset();
        Logger.getLogger("").setLevel(Level.WARNING);
        Logger.getLogger("").addHandler(new Handler() {
            @Override
            public void publish(LogRecord warning) {
                warnings.add(warning);
            }

            @Override
            public void flush() {}

            @Override
            public void close() {}
        });
    }

    public static void main(String[] arguments) throws IOException {
        collectWarnings();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null;) {
            String[] words = line.split(" ", 3);
            Remote remote = remotes.computeIfAbsent(words[0], Remote::new);
            new Thread(() -> remote.answer(words[1], words[2])).start();
        }
        System.exit(0);
    }
}
