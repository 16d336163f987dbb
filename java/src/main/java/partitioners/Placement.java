package partitioners;

/** Settings laid out over one topic's partitions. */
final class Placement {
    private final Field route;
    private final Strategy.Rule rule;
    /** The count if the rule is Kafka's own over the whole key, or else 0. */
    private final int plainCount;
    // They divide a 31-bit number by the count with a multiplication (Granlund and Montgomery).
    private final long factor;
    private final int shift;

    Placement(Field route, Strategy.Rule rule, int partitions, boolean isPlainJava) {
        this.route = route;
        this.rule = rule;
        plainCount = isPlainJava ? partitions : 0;
        shift = 63 - Integer.numberOfLeadingZeros(partitions - 1);
        factor = ((1L << shift) + partitions - 1) / partitions;
    }

    /** Under plain "java" a key takes the shortest way, so as to cost no more than it does in Kafka. */
    int place(Object keyObject, byte[] key, Object valueObject, byte[] value) {
        if (plainCount > 0 && key != null) {
            int hash = Hashes.java(key);
            return hash - (int) (hash * factor >>> shift) * plainCount;
        }
        var record = new Outgoing(keyObject, key, valueObject, value);
        return rule.place(route.require(record), record);
    }
}
