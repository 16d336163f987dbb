package partitioners;

import java.util.Map;
import java.util.Objects;

/** What matters here among the producer's own settings. */
final class Client {
    /** Empty if there is none. */
    final String rack;
    /** Whether keys go through one of Schema Registry's serializers. */
    final boolean framesKeys;

    Client(Map<String, ?> config) {
        rack = Values.strip(Objects.toString(config.get("client.rack"), ""));
        Object serializer = config.get("key.serializer");
        String name = serializer instanceof Class ? ((Class<?>) serializer).getName() : Values.word(serializer);
        framesKeys = name.startsWith("io.confluent.kafka.serializers.");
    }
}
