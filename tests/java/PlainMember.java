import static java.nio.file.StandardOpenOption.APPEND;

import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.clients.consumer.CommitFailedException;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.RebalanceInProgressException;
import org.apache.kafka.common.errors.TimeoutException;
import org.apache.kafka.common.serialization.StringDeserializer;

/** TOPIC DIRECTORY [name=value...]: the twin of tests/support/plain_member.py, with the real KafkaConsumer. */
public class PlainMember {
    private static final long MILLIS_BETWEEN_POLLS = 300;

    public static void main(String[] args) throws Exception {
        Path log = Path.of(args[1], "handled"), events = Path.of(args[1], "events");
        Map<String, Object> config = new HashMap<>();
        for (int i = 2; i < args.length; i++) {
            String[] pair = args[i].split("=", 2);
            config.put(pair[0], pair[1]);
        }
        var stopping = new CountDownLatch(1);
        Thread loop = Thread.currentThread();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            stopping.countDown();
            try {
                loop.join();
            } catch (InterruptedException unexpected) {
                throw new IllegalStateException(unexpected);
            }
        }));
        try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(args[0]));
            Set<TopicPartition> noted = Set.of();
            while (!stopping.await(MILLIS_BETWEEN_POLLS, TimeUnit.MILLISECONDS)) {
                var records = new ArrayList<ConsumerRecord<String, String>>();
                for (int i = 0; i < 3; i++) consumer.poll(Duration.ofMillis(20)).forEach(records::add);
                records.sort(Comparator.comparingInt(record -> -record.partition()));
                var lines = new StringBuilder();
                for (var record : records) lines.append("%-7s %7s\n".formatted(record.key(), record.value()));
                Files.writeString(log, lines, APPEND);
                try {
                    consumer.commitSync();
                } catch (CommitFailedException | RebalanceInProgressException | TimeoutException passing) {
                    // The next batch's commit covers this one.
                }
                if (!consumer.assignment().equals(noted)) {
                    noted = Set.copyOf(consumer.assignment());
                    var numbers = noted.stream().map(TopicPartition::partition).toList();
                    long pid = ProcessHandle.current().pid();
                    Files.writeString(events, "[%d, \"assigned\", %s]\n".formatted(pid, numbers), APPEND);
                }
            }
        }
        Runtime.getRuntime().halt(0); // or SIGTERM's status would not tell a clean stop from a crash
    }
}
