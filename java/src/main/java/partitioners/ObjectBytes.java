package partitioners;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.math.BigInteger;
import java.util.Set;
import java.util.UUID;

/** What partitioner.read=objects hashes for an object, whatever its serializer writes. */
final class ObjectBytes {
    private static final Set<Class<?>> AS_TEXT =
            Set.of(Byte.class, Short.class, Integer.class, Long.class, BigInteger.class, Boolean.class, UUID.class);

    private ObjectBytes() {}

    static boolean isHashable(Object found) {
        return found instanceof CharSequence
                || found instanceof byte[]
                || found instanceof Enum
                || AS_TEXT.contains(found.getClass());
    }

    static byte[] of(Object found) {
        if (found == null || found instanceof byte[]) return (byte[]) found;
        if (!isHashable(found)) {
            throw new IllegalArgumentException("partitioner.read=objects cannot hash " + Values.quote(found)
                    + ". Route by text, bytes, a whole number, a boolean, a UUID or an enum");
        }
        return (found instanceof Enum ? ((Enum<?>) found).name() : found.toString()).getBytes(UTF_8);
    }
}
