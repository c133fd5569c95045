package tandemq;

import jakarta.jms.ConnectionFactory;
import jakarta.jms.Destination;
import jakarta.jms.Message;
import jakarta.jms.MessageProducer;
import java.util.ArrayList;
import java.util.List;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.junit.After;
import org.springframework.jms.connection.CachingConnectionFactory;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.jms.listener.DefaultMessageListenerContainer;
import org.springframework.jms.listener.SessionAwareMessageListener;

/** Templates and listener containers that end with their test. */
public abstract class SpringCase extends JmsCase {
    private final List<DefaultMessageListenerContainer> containers = new ArrayList<>();
    private final List<CachingConnectionFactory> caches = new ArrayList<>();

    @After
    public void stopSpring() {
        containers.forEach(DefaultMessageListenerContainer::destroy);
        caches.forEach(CachingConnectionFactory::destroy);
    }

    ConnectionFactory factory(String... options) throws Exception {
        return new ActiveMQConnectionFactory(withOptions(url(), options));
    }

    ConnectionFactory cached(ConnectionFactory target) {
        CachingConnectionFactory cache = new CachingConnectionFactory(target);
        cache.setCacheConsumers(false);
        caches.add(cache);
        return cache;
    }

    static JmsTemplate template(ConnectionFactory factory) {
        JmsTemplate template = new JmsTemplate(factory);
        template.setReceiveTimeout(PATIENCE_MS);
        return template;
    }

    /** It runs from launch() on. */
    DefaultMessageListenerContainer container(ConnectionFactory factory, Destination source,
                                              SessionAwareMessageListener<Message> listener) {
        DefaultMessageListenerContainer container = new DefaultMessageListenerContainer();
        container.setConnectionFactory(factory);
        container.setDestination(source);
        container.setMessageListener(listener);
        container.setReceiveTimeout(100);
        container.setRecoveryInterval(100);
        container.setErrorHandler(error -> {});
        containers.add(container);
        return container;
    }

    static void launch(DefaultMessageListenerContainer container) throws Exception {
        container.afterPropertiesSet();
        container.start();
        waitUntil("the container's consumer", container::isRegisteredWithDestination);
    }

    /** Passes each body on, in the container's session. */
    static SessionAwareMessageListener<Message> forwardTo(Destination next) {
        return (message, through) -> {
            MessageProducer sender = through.createProducer(next);
            sender.send(through.createTextMessage(body(message)));
            sender.close();
        };
    }
}
