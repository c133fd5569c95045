package tandemq;

import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;
import org.junit.Before;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageListener;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.core.RabbitAdmin;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer;

/** Two durable queues, and Spring's factories and containers, which end with their test. */
public abstract class SpringAmqpCase extends AmqpCase {
    final String input = id + ".input";
    final String output = id + ".output";

    CachingConnectionFactory factory;
    RabbitAdmin admin;
    RabbitTemplate template;

    @Before
    public void declareQueues() throws Exception {
        factory = factory();
        admin = new RabbitAdmin(factory);
        template = template(factory);
        admin.declareQueue(new Queue(input));
        admin.declareQueue(new Queue(output));
    }

    CachingConnectionFactory factory() throws InterruptedException {
        CachingConnectionFactory made = new CachingConnectionFactory();
        made.setAddresses(addresses().stream().map(Object::toString).collect(Collectors.joining(",")));
        atEnd(made::destroy);
        return made;
    }

    RabbitTemplate template(CachingConnectionFactory from) {
        RabbitTemplate made = new RabbitTemplate(from);
        made.setReceiveTimeout(PATIENCE_MS);
        made.setReplyTimeout(PATIENCE_MS);
        atEnd(made::stop);
        return made;
    }

    /** On `input`. It runs from start() on. */
    SimpleMessageListenerContainer container(MessageListener listener) {
        SimpleMessageListenerContainer container = new SimpleMessageListenerContainer(factory);
        container.setQueueNames(input);
        container.setMessageListener(listener);
        container.setRecoveryInterval(100);
        container.setErrorHandler(error -> {});
        atEnd(container::destroy);
        return container;
    }

    /** Returns once they are all in the queue. */
    void fill(String queue, List<String> bodies) {
        RabbitTemplate sender = template(factory);
        sender.setChannelTransacted(true);
        bodies.forEach(body -> sender.convertAndSend(queue, body));
    }

    long waitingIn(String queue) {
        return admin.getQueueInfo(queue).getMessageCount();
    }

    List<String> drain(String queue) {
        List<String> bodies = new ArrayList<>();
        RabbitTemplate getter = new RabbitTemplate(factory); /* with no time-out it uses basic.get */
        for (Message message; (message = getter.receive(queue)) != null;)
            bodies.add(text(message.getBody()));
        return bodies;
    }

    /** Its body, with a star if it is redelivered. */
    static String marked(Message message) {
        return text(message.getBody()) + (message.getMessageProperties().isRedelivered() ? "*" : "");
    }
}
