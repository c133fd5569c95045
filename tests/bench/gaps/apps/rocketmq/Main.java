import java.nio.charset.StandardCharsets;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.Message;

/** A producer that awaits each send, and a push consumer. Each is a client instance of its own. */
public final class Main {
    private static final String NAMESERVERS = System.getenv("NAMESERVERS").replace(",", ":9876;") + ":9876";

    private Main() {}

    public static void main(String[] names) throws MQClientException {
        App app = new App(names[0]);
        var consumer = new DefaultMQPushConsumer(app.in);
        consumer.setNamesrvAddr(NAMESERVERS);
        consumer.subscribe(app.in, "*");
        consumer.registerMessageListener((MessageListenerConcurrently)(messages, context) -> {
            messages.forEach(message -> app.received(new String(message.getBody(), StandardCharsets.UTF_8)));
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        consumer.start();
        var producer = new DefaultMQProducer(app.out);
        producer.setNamesrvAddr(NAMESERVERS);
        producer.start();
        app.produce(body -> producer.send(new Message(app.out, body.getBytes(StandardCharsets.UTF_8))));
    }
}
