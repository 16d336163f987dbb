import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelEoSStreamProcessor;
import io.confluent.parallelconsumer.reactor.ReactorProcessor;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.StringDeserializer;
import reactor.core.publisher.Mono;

/** Takes SERVERS TOPIC RECORDS AT_ONCE WAIT_MS core|reactor, and prints the seconds that the records took. */
public class Waits {
  public static void main(String[] arguments) throws Exception {
    seconds(arguments); // so that the JIT compiler has done its work
    System.out.println(seconds(arguments));
    System.exit(0);
  }

  private static double seconds(String[] arguments) throws Exception {
    Map<String, Object> config =
        Map.of(
            "bootstrap.servers", arguments[0],
            "group.id", UUID.randomUUID().toString(),
            "auto.offset.reset", "earliest",
            "enable.auto.commit", "false",
            "max.poll.records", "10000");
    // Keys are strings, since it orders by their equality.
    var options =
        ParallelConsumerOptions.<String, byte[]>builder()
            .consumer(new KafkaConsumer<>(config, new StringDeserializer(), new ByteArrayDeserializer()))
            .ordering(ParallelConsumerOptions.ProcessingOrder.KEY)
            .maxConcurrency(Integer.parseInt(arguments[3]))
            .build();
    var left = new CountDownLatch(Integer.parseInt(arguments[2]));
    var started = new AtomicLong();
    var wait = Duration.ofMillis(Long.parseLong(arguments[4]));
    Runnable onStart = () -> started.compareAndSet(0, System.nanoTime());
    boolean isReactive = arguments[5].equals("reactor");
    try (var processor =
        isReactive ? new ReactorProcessor<>(options) : new ParallelEoSStreamProcessor<>(options)) {
      processor.subscribe(List.of(arguments[1]));
      if (processor instanceof ReactorProcessor<String, byte[]> reactor) {
        reactor.react(
            context -> {
              onStart.run();
              return Mono.delay(wait).doOnNext(tick -> left.countDown());
            });
      } else if (processor instanceof ParallelEoSStreamProcessor<String, byte[]> threads) {
        threads.poll(
            context -> {
              onStart.run();
              sleep(wait);
              left.countDown();
            });
      }
      left.await();
      return (System.nanoTime() - started.get()) / 1e9;
    }
  }

  private static void sleep(Duration wait) {
    for (long now = System.nanoTime(), until = now + wait.toNanos(); now < until; now = System.nanoTime()) {
      LockSupport.parkNanos(until - now);
    }
  }
}
