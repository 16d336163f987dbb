package partitioners;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.kafka.clients.producer.Partitioner;
import org.apache.kafka.common.Cluster;
import org.apache.kafka.common.config.ConfigException;

/**
 * Places each key where the Python package does, given the same settings.
 *
 * <pre>
 * partitioner.class=partitioners.SettingsPartitioner
 * partitioner=stable
 * partitioner.base=12
 * </pre>
 *
 * <p>Any number of threads may use it. Records with no key fill one available partition after another.
 */
public final class SettingsPartitioner implements Partitioner {
    private volatile View view;

    /** Kafka builds it by name, and then calls {@link #configure}. */
    public SettingsPartitioner() {}

    /**
     * Reads a producer's settings.
     *
     * @throws ConfigException if a setting is wrong, or is one that only Python can serve
     */
    @Override
    public void configure(Map<String, ?> config) {
        view = new View(new Settings(config), null);
    }

    /**
     * Returns the record's partition.
     *
     * @throws ConfigException if the settings cannot serve the topic's partition count
     * @throws IllegalArgumentException if the record lacks what it is routed by
     */
    @Override
    public int partition(String topic, Object key, byte[] keyBytes, Object value, byte[] valueBytes, Cluster cluster) {
        View current = view;
        if (current == null) throw new IllegalStateException("call configure before partition");
        if (current.cluster != cluster) view = current = new View(current.settings, cluster);
        return current.placementOf(topic).place(key, keyBytes, value, valueBytes);
    }

    @Override
    public void close() {}

    /** What follows from one version of the metadata. Kafka makes a new Cluster at every change. */
    private static final class View {
        final Settings settings;
        final Cluster cluster;
        private final ConcurrentHashMap<String, Placement> placements = new ConcurrentHashMap<>();

        View(Settings settings, Cluster cluster) {
            this.settings = settings;
            this.cluster = cluster;
        }

        Placement placementOf(String topic) {
            Placement known = placements.get(topic);
            return known != null ? known : placements.computeIfAbsent(topic, this::layOut);
        }

        private Placement layOut(String topic) {
            try {
                return settings.choiceFor(topic).over(cluster.partitionsForTopic(topic));
            } catch (ConfigException error) {
                throw new ConfigException("for the topic " + Values.quote(topic) + ", " + error.getMessage());
            }
        }
    }
}
