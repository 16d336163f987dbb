import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelStreamProcessor;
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

/** Takes SERVERS TOPIC RECORDS AT_ONCE WAIT_MS, and prints the seconds from the first record to the last. */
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
    long wait = Duration.ofMillis(Long.parseLong(arguments[4])).toNanos();
    try (var processor = ParallelStreamProcessor.createEosStreamProcessor(options)) {
      processor.subscribe(List.of(arguments[1]));
      processor.poll(
          context -> {
            long now = System.nanoTime();
            started.compareAndSet(0, now);
            for (long until = now + wait; now < until; now = System.nanoTime()) {
              LockSupport.parkNanos(until - now);
            }
            left.countDown();
          });
      left.await();
      return (System.nanoTime() - started.get()) / 1e9;
    }
  }
}
