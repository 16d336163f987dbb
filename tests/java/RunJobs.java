import com.fasterxml.jackson.databind.ObjectMapper;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.Future;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.config.ConfigException;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import partitioners.Fixtures;

/**
 * Reads a JSON list of jobs, and prints each one's partitions, with null for a record or a job that is refused.
 * Settings with bootstrap.servers go to the real KafkaProducer, and others straight to SettingsPartitioner.
 */
public class RunJobs {
    /** A record is its key and value, in hex. */
    public record Job(Map<String, Object> settings, String topic, int count, List<List<String>> records) {}

    public static void main(String[] args) throws Exception {
        var json = new ObjectMapper();
        List<List<Integer>> results = new ArrayList<>();
        for (Job job : json.readValue(System.in, Job[].class)) {
            try {
                results.add(job.settings.containsKey("bootstrap.servers") ? send(job) : place(job));
            } catch (ConfigException refused) {
                results.add(null);
            }
        }
        System.out.println(json.writeValueAsString(results));
    }

    static List<Integer> send(Job job) throws Exception {
        List<Future<RecordMetadata>> sent = new ArrayList<>();
        try (var producer = new KafkaProducer<>(job.settings, new ByteArraySerializer(), new ByteArraySerializer())) {
            for (var record : job.records) {
                var outgoing = new ProducerRecord<>(job.topic, bytes(record.get(0)), bytes(record.get(1)));
                sent.add(unlessRefused(() -> producer.send(outgoing)));
            }
        }
        List<Integer> partitions = new ArrayList<>();
        for (var acknowledged : sent)
            partitions.add(acknowledged == null ? null : acknowledged.get().partition());
        return partitions;
    }

    static List<Integer> place(Job job) throws Exception {
        var partitioner = Fixtures.configured(job.settings);
        var cluster = Fixtures.cluster(job.topic, job.count);
        List<Integer> partitions = new ArrayList<>();
        for (var record : job.records) {
            byte[] key = bytes(record.get(0));
            byte[] value = bytes(record.get(1));
            partitions.add(unlessRefused(() -> partitioner.partition(job.topic, key, key, value, value, cluster)));
        }
        return partitions;
    }

    static <T> T unlessRefused(Callable<T> action) throws Exception {
        try {
            return action.call();
        } catch (IllegalArgumentException refused) {
            return null;
        }
    }

    static byte[] bytes(String hex) {
        return hex == null ? null : HexFormat.of().parseHex(hex);
    }
}
