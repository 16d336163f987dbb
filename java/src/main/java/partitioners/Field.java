package partitioners;

import java.util.Arrays;
import java.util.function.Function;
import java.util.function.UnaryOperator;
import org.apache.kafka.common.config.ConfigException;

/** The part of a record that decides its partition. */
final class Field {
    final String name;
    final boolean isInKey;
    private final Function<Outgoing, byte[]> reader;

    /** The record has something where the field should be, but nothing to hash. */
    static final class Unreadable extends IllegalArgumentException {
        private static final long serialVersionUID = 1;

        Unreadable(String problem) {
            super(problem);
        }
    }

    Field(String name, boolean isInKey, Function<Outgoing, byte[]> reader) {
        this.name = name;
        this.isInKey = isInKey;
        this.reader = reader;
    }

    static Field parse(String setting, Object given, byte[] separator, boolean readsObjects) {
        String[] parts = (given instanceof String ? (String) given : "").split(":", 2);
        String kind = Values.word(parts[0]);
        String argument = parts.length == 2 ? Values.strip(parts[1]) : "";
        if (parts.length == 1 && kind.equals("key")) {
            return new Field(
                    kind, true, readsObjects ? record -> ObjectBytes.of(record.keyObject) : record -> record.key);
        }
        if (parts.length == 1 && kind.equals("prefix")) return inKey(kind, key -> prefix(key, separator), readsObjects);
        if (kind.equals("skip")) {
            int skipped = (int) Values.integer(setting + ": the N of skip:N", argument, 0, Integer.MAX_VALUE);
            UnaryOperator<byte[]> rest =
                    key -> key.length < skipped ? null : Arrays.copyOfRange(key, skipped, key.length);
            return inKey("skip:" + skipped, rest, readsObjects);
        }
        boolean isOfObject = kind.equals("key") || kind.equals("value");
        if (!argument.isEmpty() && (kind.equals("json") || isOfObject && readsObjects)) {
            boolean isOfKey = kind.equals("key");
            var path = new Path(setting, isOfKey ? "key" : "json", argument);
            if (readsObjects)
                return new Field(
                        path.name, isOfKey, record -> path.inObject(isOfKey ? record.keyObject : record.valueObject));
            // A split has a place for a value that is not JSON, and framed ones must stay there.
            boolean skipsFrame = !setting.equals("partitioner.pins.subkey");
            return new Field(path.name, false, record -> path.inJson(record.value, skipsFrame));
        }
        String problem = " must be " + (readsObjects ? "key:PATH, value:PATH, " : "")
                + "key, prefix, skip:N or json:PATH, not " + Values.quote(given);
        if (kind.equals("header")) problem += ": Kafka shows a Java partitioner no headers";
        if (kind.equals("call")) problem += ": Java cannot call a Python function";
        if (isOfObject && !argument.isEmpty()) problem += ". That form needs partitioner.read=objects";
        throw new ConfigException(setting + problem);
    }

    /** Returns null if the record has no such field. */
    byte[] find(Outgoing record) {
        return reader.apply(record);
    }

    /** As {@link #find}, but a keyed record must have the field. */
    byte[] require(Outgoing record) {
        byte[] found = reader.apply(record);
        if (found == null && record.key != null) {
            throw new IllegalArgumentException(
                    "this keyed " + (record.value == null && !isInKey ? "tombstone" : "record")
                            + " lacks the field " + name + ", which it is routed by. "
                            + "Give it the field, or give the ProducerRecord a partition");
        }
        return found;
    }

    static byte[] prefix(byte[] key, byte[] separator) {
        for (int start = 0; start <= key.length - separator.length; start++) {
            if (key[start] == separator[0]
                    && Arrays.equals(key, start, start + separator.length, separator, 0, separator.length)) {
                return Arrays.copyOf(key, start);
            }
        }
        return key;
    }

    private static Field inKey(String name, UnaryOperator<byte[]> cut, boolean readsObjects) {
        return new Field(name, true, record -> {
            byte[] key = readsObjects ? ObjectBytes.of(record.keyObject) : record.key;
            return key == null ? null : cut.apply(key);
        });
    }
}
