package peer;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.clients.producer.Partitioner;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;
import org.apache.kafka.common.Cluster;
import org.openjdk.jmh.annotations.*;
import partitioners.Fixtures;

/** The two ways that KafkaProducer.partition finds one record's partition, over the keys in a file. */
@State(Scope.Thread)
@OutputTimeUnit(TimeUnit.NANOSECONDS)
@BenchmarkMode(Mode.AverageTime)
@Warmup(iterations = 3, time = 1)
@Measurement(iterations = 5, time = 1)
@Fork(3)
public class ThroughSettings {
    @Param("") public String file;
    @Param("orders") public String topic;
    private byte[][] keys;
    private int next;
    private Cluster cluster;
    private Partitioner partitioner;

    @Setup
    public void read() throws Exception {
        keys = Files.readAllLines(Path.of(file)).stream().map(String::getBytes).toArray(byte[][]::new);
        cluster = Fixtures.cluster(topic, 12);
        partitioner = Fixtures.configured(Map.of("partitioner", "java"));
    }

    @Benchmark
    public int kafkas() {
        return BuiltInPartitioner.partitionForKey(nextKey(), cluster.partitionsForTopic(topic).size());
    }

    @Benchmark
    public int ours() {
        byte[] key = nextKey();
        return partitioner.partition(topic, key, key, null, null, cluster);
    }

    private byte[] nextKey() {
        if (++next == keys.length) next = 0;
        return keys[next];
    }
}
