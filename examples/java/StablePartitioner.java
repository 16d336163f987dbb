import com.google.common.hash.Hashing;
import java.util.Map;
import java.util.concurrent.ThreadLocalRandom;
import org.apache.kafka.clients.producer.Partitioner;
import org.apache.kafka.common.Cluster;
import org.apache.kafka.common.config.ConfigException;
import org.apache.kafka.common.utils.Utils;

/**
 * The strategy "stable", routed by the whole key. Keyless records go to a random partition.
 *
 * <pre>
 * partitioner.class=StablePartitioner
 * partitioner.base=12
 * </pre>
 */
public class StablePartitioner implements Partitioner {
    private int base;

    @Override
    public void configure(Map<String, ?> config) {
        for (String setting : new String[] {"partitioner.route.by", "partitioner.partitions"}) {
            if (config.containsKey(setting)) throw new ConfigException("this example does not support " + setting);
        }
        Object given = config.get("partitioner.base");
        base = given == null ? 0 : Integer.parseInt(given.toString().trim());
        if (base < 1) throw new ConfigException("partitioner.base", given, "must be at least 1");
    }

    @Override
    public int partition(String topic, Object key, byte[] keyBytes, Object value, byte[] valueBytes, Cluster cluster) {
        int partitions = cluster.partitionCountForTopic(topic);
        return keyBytes == null ? ThreadLocalRandom.current().nextInt(partitions) : place(keyBytes, partitions);
    }

    public int place(byte[] key, int partitions) {
        if (partitions < base) throw new ConfigException("partitioner.base", base, "the topic has only " + partitions);
        int hash = Utils.murmur2(key);
        int jumped = Hashing.consistentHash(Integer.toUnsignedLong(hash), partitions);
        return jumped >= base ? jumped : Utils.toPositive(hash) % base;
    }

    @Override
    public void close() {}
}
