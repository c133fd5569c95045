package tandemq;

import java.io.FileOutputStream;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;

/**
 * The JMS clients of the fault run, which play until standard input ends.
 * Arguments: URL SEED FOLDER, then NAME,HABITS,QUEUE... for each client. Its events go to FOLDER/NAME.events.
 */
public final class Workload {
    private Workload() {}

    public static void main(String[] arguments) throws Exception {
        AtomicBoolean stop = new AtomicBoolean();
        List<Thread> threads = new ArrayList<>();
        List<Actor> actors = new ArrayList<>();
        for (int i = 3; i < arguments.length; i++) {
            List<String> words = List.of(arguments[i].split(","));
            String name = words.get(0);
            Recorder recorder =
                new Recorder(name, new FileOutputStream(arguments[2] + "/" + name + ".events", true));
            Actor actor = new Actor(name, Habits.of(words.get(1)), words.subList(2, words.size()), recorder,
                                    Long.parseLong(arguments[1]) + i, arguments[0]);
            actors.add(actor);
            threads.add(new Thread(() -> playOrExit(actor, stop), name));
        }
        threads.forEach(Thread::start);
        System.in.readAllBytes();
        stop.set(true);
        for (Thread thread : threads)
            thread.join();
        for (Actor actor : actors)
            actor.connection.close();
        System.exit(0);
    }

    private static void playOrExit(Actor actor, AtomicBoolean stop) {
        try {
            actor.play(stop);
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1);
        }
    }
}
