import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** BOOTSTRAP TOPIC KEYS: for each line of input, sends the table of benchmarks/tables.py and prints "done". */
public class SendTable {
    public static void main(String[] args) throws Exception {
        List<String> lines = Files.readAllLines(Path.of(args[2]));
        byte[][] keys = lines.stream().map(String::getBytes).toArray(byte[][]::new);
        byte[][] values = lines.stream().map(key -> "%-100s".formatted(key).getBytes()).toArray(byte[][]::new);
        // librdkafka's batch size and linger. Java's own 16 KiB batches would slow it down.
        Map<String, Object> config = Map.of("bootstrap.servers", args[0], "batch.size", 1_000_000, "linger.ms", 5);
        var failure = new AtomicReference<Exception>();
        Callback noteFailure = (metadata, error) -> {
            if (error != null) failure.set(error);
        };
        var input = new BufferedReader(new InputStreamReader(System.in));
        try (var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer())) {
            while (input.readLine() != null) {
                for (int row = 0; row < keys.length; row++)
                    producer.send(new ProducerRecord<>(args[1], keys[row], values[row]), noteFailure);
                producer.flush();
                if (failure.get() != null) throw failure.get();
                System.out.println("done");
            }
        }
    }
}
