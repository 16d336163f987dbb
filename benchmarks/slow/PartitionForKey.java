package peer;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;
import org.openjdk.jmh.annotations.*;

/** Java's own placement, over the keys in a file. The score is the time for all of them. */
@State(Scope.Benchmark)
@OutputTimeUnit(TimeUnit.NANOSECONDS)
@BenchmarkMode(Mode.AverageTime)
@Warmup(iterations = 3, time = 1)
@Measurement(iterations = 8, time = 1)
@Fork(1)
public class PartitionForKey {
    @Param("") public String file;
    @Param("12") public int partitions;
    private byte[][] keys;

    @Setup
    public void read() throws Exception {
        keys = Files.readAllLines(Path.of(file)).stream().map(String::getBytes).toArray(byte[][]::new);
    }

    @Benchmark
    public int[] place() {
        int[] placed = new int[keys.length];
        for (int i = 0; i < keys.length; i++) placed[i] = BuiltInPartitioner.partitionForKey(keys[i], partitions);
        return placed;
    }
}
