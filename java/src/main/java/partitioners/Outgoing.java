package partitioners;

/** All that Kafka shows a partitioner of a record. Any part may be null. */
final class Outgoing {
    final Object keyObject;
    final byte[] key;
    final Object valueObject;
    final byte[] value;

    Outgoing(Object keyObject, byte[] key, Object valueObject, byte[] value) {
        this.keyObject = keyObject;
        this.key = key;
        this.valueObject = valueObject;
        this.value = value;
    }
}
