import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;

/**
 * Runs plans one after another, so that the JVM stays warm. Each line of input gets one line of output. A
 * Plan in JSON is answered with "ready" once all are connected. Each number that follows starts a run of so
 * many seconds on those connections, and is answered with the result in JSON. "close" is answered with
 * "closed". Any failure ends the program with exit code 1.
 */
public final class Driver {
    public static void main(String[] arguments) {
        try {
            serve(new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)));
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    private static void serve(BufferedReader input) throws Exception {
        ObjectMapper json = new ObjectMapper();
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            Plan plan = json.readValue(line, Plan.class);
            Route route = Route.open(plan);
            Load load = new Load(plan, route);
            System.gc(); // so that no plan pays for the one before it
            System.out.println("ready");
            for (line = input.readLine(); line != null && !line.equals("close"); line = input.readLine())
                System.out.println(json.writeValueAsString(load.run(Double.parseDouble(line))));
            load.close();
            route.close();
            System.out.println("closed");
        }
    }
}
