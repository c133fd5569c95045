package tandemq;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.Assert.assertNotNull;

import com.rabbitmq.client.Address;
import java.net.URI;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import org.junit.After;

/** What the tests with RabbitMQ's Java client share, with Spring or without. */
public abstract class AmqpCase extends Case {
    private static final int PORT = 5672;

    private final ConcurrentLinkedDeque<AutoCloseable> cleanUps = new ConcurrentLinkedDeque<>();

    void atEnd(AutoCloseable cleanUp) {
        cleanUps.push(cleanUp);
    }

    @After
    public void cleanUp() throws Exception {
        for (AutoCloseable cleanUp : cleanUps)
            cleanUp.close();
    }

    /** Both brokers of a pair, the one that refuses first. */
    static List<Address> addresses() throws InterruptedException {
        List<String> urls = Rig.IS_TANDEMQ ? List.of(Rig.slave(), Rig.master()) : List.of(Rig.master());
        return urls.stream().map(url -> new Address(URI.create(url).getHost(), PORT)).toList();
    }

    static List<String> numbered(int count) {
        return IntStream.range(0, count).mapToObj(Integer::toString).toList();
    }

    static String text(byte[] body) {
        return new String(body, UTF_8);
    }

    static <T> T next(BlockingQueue<T> arrivals) throws InterruptedException {
        T item = arrivals.poll(PATIENCE_MS, TimeUnit.MILLISECONDS);
        assertNotNull("nothing arrived", item);
        return item;
    }

    static <T> List<T> take(BlockingQueue<T> arrivals, int count) throws InterruptedException {
        List<T> items = new ArrayList<>();
        while (items.size() < count)
            items.add(next(arrivals));
        return items;
    }
}
