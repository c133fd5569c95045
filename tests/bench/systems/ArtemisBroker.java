import java.nio.file.Path;
import org.apache.activemq.artemis.core.server.embedded.EmbeddedActiveMQ;

/** Artemis, until it is killed. The argument is the path of its broker.xml. */
public final class ArtemisBroker {
    public static void main(String[] arguments) throws Exception {
        new EmbeddedActiveMQ().setConfigResourcePath(Path.of(arguments[0]).toUri().toString()).start();
        Thread.currentThread().join();
    }
}
