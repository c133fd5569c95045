package tandemq;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.runner.Description;
import org.junit.runner.JUnitCore;
import org.junit.runner.Request;
import org.junit.runner.Result;
import org.junit.runner.manipulation.Filter;
import org.junit.runner.notification.Failure;

/** Runs the tests that junit.py names, several at a time. That file describes the lines. */
public final class Runner {
    private static final int TESTS_AT_ONCE = 8;
    private static final BlockingQueue<String> answers = new LinkedBlockingQueue<>(1);

    private Runner() {}

    /** Calls a method of the pair in pairs.py. */
    static synchronized String ask(String request) throws InterruptedException {
        report("ask", request, "");
        String answer = answers.take();
        if (answer.equals("error"))
            throw new AssertionError("the driver could not " + request);
        return answer;
    }

    private static void report(String kind, String subject, String text) {
        System.out.println(kind + " " + subject + " " + text.replace("\n", "\\n"));
    }

    /** Passes a method with each of its class's parameters. */
    private static Filter only(String method) {
        return new Filter() {
            @Override
            public boolean shouldRun(Description description) {
                return description.isSuite() || description.getMethodName().split("\\[")[0].equals(method);
            }

            @Override
            public String describe() {
                return method;
            }
        };
    }

    private static void run(String name) throws ReflectiveOperationException {
        String[] parts = name.split("\\.");
        Class<?> type = Class.forName("tandemq." + parts[0]);
        OnlyTandemQ mark = type.getMethod(parts[1]).getAnnotation(OnlyTandemQ.class);
        mark = mark != null ? mark : type.getAnnotation(OnlyTandemQ.class);
        if (mark != null && !Rig.IS_TANDEMQ) {
            report("skipped", name, mark.value());
            return;
        }
        Result result = new JUnitCore().run(Request.aClass(type).filterWith(only(parts[1])));
        StringBuilder text = new StringBuilder();
        for (Failure failure : result.getFailures())
            text.append(failure.getTestHeader()).append(": ").append(failure.getTrimmedTrace());
        report(result.wasSuccessful() && result.getRunCount() > 0 ? "passed" : "failed", name,
               text.toString());
    }

    private static void runAndReport(String name) {
        try {
            run(name);
        } catch (ReflectiveOperationException | LinkageError e) {
            report("failed", name, e.toString());
        }
    }

    public static void main(String[] arguments) throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(TESTS_AT_ONCE);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            String[] words = line.split(" ", 2);
            if (words[0].equals("run"))
                pool.execute(() -> runAndReport(words[1]));
            else
                answers.put(words[1]);
        }
        System.exit(0);
    }
}
