/** A Runnable that may throw. */
interface Action {
    void run() throws Exception;
}
