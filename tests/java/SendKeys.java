import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.Serializer;

/** BOOTSTRAP TOPIC [name=value...]: sends each line of hex as a key, and prints its acknowledged partition. */
public class SendKeys {
    public static void main(String[] args) throws Exception {
        Map<String, Object> config = new HashMap<>(Map.of("bootstrap.servers", args[0]));
        for (int i = 2; i < args.length; i++) {
            String[] pair = args[i].split("=", 2);
            config.put(pair[0], pair[1]);
        }
        var lines = new BufferedReader(new InputStreamReader(System.in)).lines();
        List<byte[]> keys = lines.map(HexFormat.of()::parseHex).toList();
        send(config, args[1], new ByteArraySerializer(), keys).forEach(System.out::println);
    }

    static <K> List<Integer> send(Map<String, Object> config, String topic, Serializer<K> serializer, List<K> keys)
            throws Exception {
        List<Future<RecordMetadata>> sent = new ArrayList<>();
        // One request at a time: a partition that is still starting cannot then refuse only the first batch.
        Map<String, Object> careful = new HashMap<>(config);
        careful.put("max.in.flight.requests.per.connection", 1);
        try (var producer = new KafkaProducer<>(careful, serializer, new ByteArraySerializer())) {
            for (K key : keys) sent.add(producer.send(new ProducerRecord<>(topic, key, "java".getBytes())));
        }
        List<Integer> partitions = new ArrayList<>();
        for (var acknowledged : sent) partitions.add(acknowledged.get().partition());
        return partitions;
    }
}
