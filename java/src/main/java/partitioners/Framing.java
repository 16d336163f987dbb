package partitioners;

import java.util.Arrays;
import java.util.Set;
import java.util.function.UnaryOperator;

/** Refuses a key that misses its name in the settings only because Schema Registry has framed it. */
final class Framing {
    /** A zero, and a schema's id. */
    static final int SIZE = 5;
    /** Any other skip:N shows that the key has a layout of the user's own, such as a number and then text. */
    private static final Set<String> CHECKED = Set.of("key", "prefix", "skip:0", "skip:5");

    private final Set<Name> names;
    private final UnaryOperator<byte[]> cut;

    private Framing(Set<Name> names, UnaryOperator<byte[]> cut) {
        this.names = names;
        this.cut = cut;
    }

    /** Returns the field, made to throw for such a key. */
    static Field guard(Field field, Set<Name> names, byte[] separator, Client client) {
        if (!CHECKED.contains(field.name) || names.stream().allMatch(name -> name == Name.STAR)) return field;
        // Whoever lists a binary name has written the names for the bytes as they are.
        boolean areText = names.stream().allMatch(Name::isText);
        var framing = new Framing(names, text -> field.name.equals("prefix") ? Field.prefix(text, separator) : text);
        boolean cannotMatch = client.framesKeys
                && !field.name.startsWith("skip")
                && names.stream().noneMatch(Name::beginsWithZero);
        return new Field(field.name, true, record -> {
            byte[] found = field.find(record);
            if (cannotMatch && found != null && record.key.length >= SIZE && record.key[0] == 0) throw refusal();
            if (areText && found != null && looksFramed(record.key) && !names.contains(new Name(found))) {
                framing.check(record.key);
            }
            return found;
        });
    }

    /** Avro writes a text's length first, so keys that share a prefix would part. JSON ends with a quote. */
    static Field guardRoute(Field route, byte[] separator, Client client) {
        if (!client.framesKeys || !route.name.equals("prefix")) return route;
        return new Field(route.name, true, record -> {
            byte[] found = route.find(record);
            if (record.keyObject instanceof CharSequence && found != null) {
                byte[] text = ObjectBytes.of(record.keyObject);
                int start = record.key.length - text.length;
                if (start > 0
                        && Field.prefix(text, separator).length < text.length
                        && Arrays.equals(record.key, start, record.key.length, text, 0, text.length)) {
                    throw new IllegalArgumentException("this key is in Schema Registry's encoding, which puts its "
                            + "length before its prefix, so partitioner.route.by=prefix would spread one prefix over "
                            + "many partitions. Set partitioner.read=objects on all writers. "
                            + "On a topic with records, that moves keys");
                }
            }
            return found;
        });
    }

    private static IllegalArgumentException refusal() {
        return new IllegalArgumentException(
                "this key is in Schema Registry's encoding, so it cannot match the names in "
                        + "the settings. Set partitioner.read=objects on all writers. "
                        + "On a topic with records, that moves keys");
    }

    /** A Long has eight bytes, and most begin with zeros. */
    private static boolean looksFramed(byte[] key) {
        return key.length > SIZE && key.length != Long.BYTES && key[0] == 0 && key[1] == 0;
    }

    /** Tries whatever could be a string in Avro, Protobuf or JSON. */
    private void check(byte[] key) {
        refuseIfNamed(key, SIZE, key.length - SIZE);
        for (int at = SIZE; at < key.length; at++) {
            if (key[at] == '"') refuseIfNamed(key, at + 1, sizeBeforeQuote(key, at + 1));
            int start = key[at] >= 0 ? at + 1 : at + 2;
            if (start > key.length || key[start - 1] < 0) continue;
            int varint = key[at] >= 0 ? key[at] : key[at] & 0x7f | key[at + 1] << 7;
            refuseIfNamed(key, start, varint);
            if (varint % 2 == 0) refuseIfNamed(key, start, varint / 2);
        }
    }

    private void refuseIfNamed(byte[] key, int start, int size) {
        if (size > key.length - start) return;
        byte[] text = cut.apply(Arrays.copyOfRange(key, start, start + size));
        if (text.length > 0 && names.contains(new Name(text))) throw refusal();
    }

    private static int sizeBeforeQuote(byte[] key, int start) {
        for (int at = start; at < key.length; at++) {
            if (key[at] == '"') return at - start;
        }
        return 0;
    }
}
