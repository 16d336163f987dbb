package partitioners;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;
import java.util.Arrays;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.kafka.common.config.ConfigException;

/** A key or region, compared by its bytes. */
final class Name implements Comparable<Name> {
    /** Everything else. It is not the key "*", and sorts just after it. */
    static final Name STAR = new Name(new byte[] {'*'});

    private static final Pattern PLAIN = Pattern.compile("(?!(?i:hex|call):)[A-Za-z0-9_.:/@#|+-]+");
    private static final Pattern HEX_PAIR = Pattern.compile("\\G\\s*(?:(\\p{XDigit}{2})|\\z)");

    private final byte[] bytes;

    Name(byte[] bytes) {
        this.bytes = bytes;
    }

    /** Returns the bytes that a name in a setting stands for: its UTF-8, or what follows "hex:". */
    static byte[] bytesOf(String setting, Object name) {
        if (name instanceof byte[]) return ((byte[]) name).clone();
        if (!(name instanceof String)) {
            throw new ConfigException(setting + ": a name must be text, not " + Values.quote(name)
                    + ". Put it in quotes (YAML reads NO as false, and 007 as a number)");
        }
        String text = (String) name;
        if (text.regionMatches(true, 0, "hex:", 0, 4)) {
            var bytes = new ByteArrayOutputStream();
            for (Matcher pair = HEX_PAIR.matcher(text.substring(4)); pair.find(); ) {
                if (pair.group(1) == null) return bytes.toByteArray();
                bytes.write(Integer.parseInt(pair.group(1), 16));
            }
        } else if (UTF_8.newEncoder().canEncode(text)) {
            return text.getBytes(UTF_8);
        }
        throw new ConfigException(
                setting + ": " + Values.quote(name) + " is neither text nor hex: with pairs of digits");
    }

    static String hex(byte[] bytes) {
        var text = new StringBuilder("hex:");
        for (byte each : bytes) text.append(String.format("%02x", each));
        return text.toString();
    }

    boolean isText() {
        String text = new String(bytes, UTF_8);
        return Arrays.equals(text.getBytes(UTF_8), bytes) && text.chars().allMatch(each -> each >= ' ');
    }

    boolean beginsWithZero() {
        return bytes.length > 0 && bytes[0] == 0;
    }

    @Override
    public int compareTo(Name other) {
        int order = Arrays.compareUnsigned(bytes, other.bytes);
        return order != 0 ? order : Boolean.compare(this == STAR, other == STAR);
    }

    @Override
    public boolean equals(Object other) {
        return other instanceof Name && compareTo((Name) other) == 0;
    }

    @Override
    public int hashCode() {
        return Hashes.murmur2(bytes);
    }

    /** As a setting would have it, in quotes. */
    @Override
    public String toString() {
        String text = new String(bytes, ISO_8859_1);
        return Values.quote(PLAIN.matcher(text).matches() ? text : hex(bytes));
    }
}
