package partitioners;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.IntFunction;
import org.apache.kafka.common.Cluster;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.PartitionInfo;

/** Builds what a producer hands its partitioner. Nothing connects to the nodes. */
public final class Fixtures {
    private Fixtures() {}

    public static SettingsPartitioner configured(Map<String, ?> settings) {
        var partitioner = new SettingsPartitioner();
        partitioner.configure(settings);
        return partitioner;
    }

    public static Cluster cluster(String topic, int partitions) {
        return cluster(topic, partitions, partition -> "any");
    }

    /** {@code rackOf} gives the rack of each partition's leader, or null where it has no leader. */
    static Cluster cluster(String topic, int partitions, IntFunction<String> rackOf) {
        List<Node> nodes = new ArrayList<>();
        List<PartitionInfo> metadata = new ArrayList<>();
        // A broker lists partitions in no particular order.
        for (int partition = partitions - 1; partition >= 0; partition--) {
            String rack = rackOf.apply(partition);
            Node leader = rack == null ? null : new Node(partition, "localhost", 0, rack);
            if (leader != null) nodes.add(leader);
            metadata.add(new PartitionInfo(topic, partition, leader, new Node[0], new Node[0]));
        }
        return new Cluster("cluster", nodes, metadata, Set.of(), Set.of());
    }
}
