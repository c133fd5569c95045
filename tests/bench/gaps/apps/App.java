/** What the Java applications share: their settings, the producer's loop, and the events of ledger.py. */
final class App {
    static final String ADDRESS = System.getenv("ADDRESS");
    private static final int PERIOD_MS = Integer.parseInt(System.getenv("PERIOD_MS"));

    interface Sender {
        void send(String body) throws Exception;
    }

    final String name;
    final String in;
    final String out;

    App(String name) {
        this.name = name;
        in = name + "-in";
        out = name + "-out";
    }

    /** A message whose send has failed is not sent again. */
    void produce(Sender sender) {
        new Thread(() -> {
            for (long number = 0;; number++) {
                try {
                    Thread.sleep(PERIOD_MS);
                    sender.send(Long.toString(number));
                    report(out, "sent", number);
                } catch (Exception e) {
                    failed(out, e);
                }
            }
        }).start();
    }

    void received(String body) {
        report(in, "received", body);
    }

    static void failed(String queue, Throwable cause) {
        report(queue, "error", String.valueOf(cause).lines().findFirst().orElseThrow());
    }

    private static void report(String queue, String kind, Object value) {
        System.out.println("event " + queue + " " + kind + " " + System.nanoTime() + " " + value);
    }
}
