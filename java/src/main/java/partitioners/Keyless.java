package partitioners;

import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.IntToDoubleFunction;
import java.util.stream.IntStream;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.PartitionInfo;

/**
 * Where one topic's records go that nothing ties to a partition. Kafka turns its own sticky placement off for any
 * custom partitioner, and a partition for each record would make batches small.
 */
final class Keyless {
    /** About what Kafka needs to frame a record, so that empty ones move on too. */
    private static final int SMALLEST_RECORD = 8;

    private final int partitions;
    private final int stickyBytes;
    private final BitSet withLeader = new BitSet();
    private final BitSet inRack = new BitSet();

    /** {@code rack} is null where any will do. */
    Keyless(List<PartitionInfo> metadata, int partitions, int stickyBytes, String rack) {
        this.partitions = partitions;
        this.stickyBytes = stickyBytes;
        for (PartitionInfo partition : metadata) {
            Node leader = partition.leader();
            if (leader == null || leader.isEmpty()) continue;
            withLeader.set(partition.partition());
            if (rack != null && rack.equals(leader.rack())) inRack.set(partition.partition());
        }
    }

    Turns anywhere() {
        return new Turns(IntStream.range(0, partitions), partition -> 1);
    }

    Turns among(BitSet pool) {
        return new Turns(pool.stream(), partition -> 1);
    }

    Turns byWeight(double[] weights) {
        return new Turns(IntStream.range(0, partitions).filter(each -> weights[each] > 0), each -> weights[each]);
    }

    /** Fills one partition of a pool for {@code sticky.bytes}, and then draws the next, as Kafka does. */
    final class Turns {
        /** The pool, in rising order. */
        final int[] members;

        private final IntToDoubleFunction weight;
        private int[] candidates;
        private double[] summedWeights;
        private int current;
        private long room;

        private Turns(IntStream members, IntToDoubleFunction weight) {
            this.members = members.toArray();
            this.weight = weight;
        }

        synchronized int take(Outgoing record) {
            if (room <= 0) {
                current = draw();
                room = stickyBytes;
            }
            room -= Math.max(size(record.key) + size(record.value), SMALLEST_RECORD);
            return current;
        }

        private int draw() {
            if (candidates == null) findCandidates();
            double point = ThreadLocalRandom.current().nextDouble(summedWeights[candidates.length - 1]);
            int found = Arrays.binarySearch(summedWeights, point);
            return candidates[found < 0 ? -found - 1 : found];
        }

        /** A record never leaves its pool, even if no partition of it has a leader. */
        private void findCandidates() {
            candidates = Arrays.stream(members).filter(inRack::get).toArray();
            if (candidates.length == 0)
                candidates = Arrays.stream(members).filter(withLeader::get).toArray();
            if (candidates.length == 0) candidates = members;
            summedWeights = Arrays.stream(candidates).mapToDouble(weight).toArray();
            for (int at = 1; at < summedWeights.length; at++) summedWeights[at] += summedWeights[at - 1];
        }
    }

    private static long size(byte[] bytes) {
        return bytes == null ? 0 : bytes.length;
    }
}
