import jakarta.jms.Connection;
import jakarta.jms.JMSException;
import jakarta.jms.MessageListener;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import jakarta.jms.TextMessage;
import java.nio.charset.StandardCharsets;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.ListenerContainerConsumerFailedEvent;
import org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.jms.listener.DefaultMessageListenerContainer;

/** A producer and a consumer, each with its own connection, for each client in the arguments. */
public final class Main {
    private static final String URL = "failover:(tcp://" + App.ADDRESS + ":61616)";

    private Main() {}

    private static MessageListener listener(App app) {
        return message -> {
            try {
                app.received(((TextMessage)message).getText());
            } catch (JMSException e) {
                App.failed(app.in, e);
            }
        };
    }

    private static Session session(String url, String queue) throws JMSException {
        Connection connection = new ActiveMQConnectionFactory(url).createConnection();
        connection.setExceptionListener(e -> App.failed(queue, e));
        connection.start();
        return connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
    }

    private static void startJms(App app, String url) throws JMSException {
        Session consuming = session(url, app.in);
        consuming.createConsumer(consuming.createQueue(app.in)).setMessageListener(listener(app));
        Session producing = session(url, app.out);
        MessageProducer producer = producing.createProducer(producing.createQueue(app.out));
        app.produce(body -> producer.send(producing.createTextMessage(body)));
    }

    /** As Spring Boot has it: the template's connection is cached, and the container is transacted. */
    private static void startSpringJms(App app) {
        var container = new DefaultMessageListenerContainer();
        container.setConnectionFactory(new ActiveMQConnectionFactory(URL));
        container.setDestinationName(app.in);
        container.setSessionTransacted(true);
        container.setMessageListener(listener(app));
        container.setExceptionListener(e -> App.failed(app.in, e));
        container.afterPropertiesSet();
        container.start();
        var cache = new org.springframework.jms.connection.CachingConnectionFactory(
            new ActiveMQConnectionFactory(URL));
        var template = new JmsTemplate(cache);
        app.produce(body -> template.convertAndSend(app.out, body));
    }

    private static void startSpringAmqp(App app) {
        var container = new SimpleMessageListenerContainer(new CachingConnectionFactory(App.ADDRESS));
        container.setQueueNames(app.in);
        container.setMessageListener(m -> app.received(new String(m.getBody(), StandardCharsets.UTF_8)));
        container.setApplicationEventPublisher(event -> {
            if (event instanceof ListenerContainerConsumerFailedEvent failure)
                App.failed(app.in, failure.getThrowable());
        });
        container.start();
        var template = new RabbitTemplate(new CachingConnectionFactory(App.ADDRESS));
        app.produce(body -> template.convertAndSend(app.out, body));
    }

    public static void main(String[] names) throws JMSException {
        for (String name : names) {
            switch (name) {
            case "jms" -> startJms(new App(name), URL);
            case "jms-readme" -> startJms(new App(name), System.getenv("README_URL"));
            case "spring-jms" -> startSpringJms(new App(name));
            case "spring-amqp" -> startSpringAmqp(new App(name));
            default -> throw new IllegalArgumentException(name);
            }
        }
    }
}
