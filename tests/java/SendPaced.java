import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * BOOTSTRAP TOPIC RECORDS PER_SECOND BYTES [name=value...]: sends keyless records at a steady rate. Prints each
 * one's partition (-1 if it failed), and the microseconds from when it was due to its acknowledgement.
 */
public class SendPaced {
    public static void main(String[] args) {
        String topic = args[1];
        int records = Integer.parseInt(args[2]);
        double nanosApart = 1e9 / Integer.parseInt(args[3]);
        byte[] value = new byte[Integer.parseInt(args[4])];
        Map<String, Object> config = new HashMap<>(Map.of("bootstrap.servers", args[0]));
        for (int i = 5; i < args.length; i++) {
            String[] pair = args[i].split("=", 2);
            config.put(pair[0], pair[1]);
        }
        int[] partitions = new int[records];
        long[] nanos = new long[records];
        try (var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer())) {
            for (var each : producer.partitionsFor(topic))
                producer.send(new ProducerRecord<>(topic, each.partition(), null, value));
            producer.flush();
            long start = System.nanoTime();
            for (int i = 0; i < records; i++) {
                int record = i;
                long due = start + (long) (i * nanosApart);
                while (System.nanoTime() < due) LockSupport.parkNanos(1_000_000);
                producer.send(new ProducerRecord<>(topic, value), (sent, error) -> {
                    partitions[record] = error == null ? sent.partition() : -1;
                    nanos[record] = System.nanoTime() - due;
                });
            }
        }
        var lines = new StringBuilder();
        for (int i = 0; i < records; i++) lines.append(partitions[i]).append(' ').append(nanos[i] / 1000).append('\n');
        System.out.print(lines);
    }
}
