package partitioners;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.math.BigDecimal;
import java.util.Collection;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.function.IntPredicate;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.kafka.common.config.ConfigException;

/** Reads a setting's value, given as text or as the natural Java value. */
final class Values {
    /** What Python takes for a space. Java's own idea leaves out the no-break space, which comes with pasted text. */
    static final String SPACE = "[\\p{IsWhite_Space}\\x1c-\\x1f]";

    private static final Pattern DIGITS = Pattern.compile("([+-]?[0-9]{1,20})(?:\\.0)?");
    private static final Pattern UNPRINTABLE = Pattern.compile("[\\p{C}\\p{Z}&&[^ ]]");
    private static final int LONGEST_QUOTE = 80;

    private Values() {}

    /** Compiles a pattern in which {@code \s} is {@link #SPACE}. */
    static Pattern withSpaces(String pattern) {
        return Pattern.compile(pattern.replace("\\s", SPACE));
    }

    static String strip(String text) {
        return strip(text, each -> Character.isWhitespace(each) || Character.isSpaceChar(each) || each == 0x85);
    }

    static String strip(String text, String characters) {
        return strip(text, each -> characters.indexOf(each) >= 0);
    }

    private static String strip(String text, IntPredicate isStripped) {
        int start = 0;
        int end = text.length();
        while (start < end && isStripped.test(text.charAt(start))) start++;
        while (start < end && isStripped.test(text.charAt(end - 1))) end--;
        return text.substring(start, end);
    }

    static String word(Object value) {
        return strip(String.valueOf(value)).toLowerCase(Locale.ROOT);
    }

    static long integer(String setting, Object value, long least, long most) {
        BigDecimal number = null;
        if (value instanceof String) {
            Matcher digits = DIGITS.matcher(strip((String) value));
            if (digits.matches()) number = new BigDecimal(digits.group(1));
        } else if (value instanceof Number && Double.isFinite(((Number) value).doubleValue())) {
            number = new BigDecimal(value.toString());
        }
        if (number == null
                || number.stripTrailingZeros().scale() > 0
                || number.compareTo(BigDecimal.valueOf(least)) < 0
                || number.compareTo(BigDecimal.valueOf(most)) > 0) {
            throw new ConfigException(
                    setting + " must be a whole number from " + least + " to " + most + ", not " + quote(value));
        }
        return number.longValue();
    }

    static boolean isTrue(String setting, Object value) {
        if (List.of("true", "t", "1").contains(word(value))) return true;
        if (List.of("false", "f", "0").contains(word(value))) return false;
        throw new ConfigException(setting + " must be true or false, not " + quote(value));
    }

    /** Properties.load(InputStream) reads UTF-8 as ISO 8859-1, after which a name would match no key, in silence. */
    static void refuseGarbled(String setting, Object value) {
        if (!(value instanceof String) || !ISO_8859_1.newEncoder().canEncode((String) value)) return;
        String meant = new String(((String) value).getBytes(ISO_8859_1), UTF_8);
        if (meant.equals(value) || meant.indexOf('\ufffd') >= 0) return;
        throw new ConfigException(setting + " looks like " + quote(meant) + " read as ISO 8859-1. "
                + "Load the file as UTF-8, or write the name as hex:");
    }

    /** Shows a user's value in a message: escaped, and cut if it is long. */
    static String quote(Object value) {
        if (value == null || value instanceof Number || value instanceof Boolean) return String.valueOf(value);
        if (!(value instanceof String)) return "a " + value.getClass().getSimpleName();
        String text = (String) value;
        String cut = text.length() <= LONGEST_QUOTE ? text : text.substring(0, LONGEST_QUOTE) + "...";
        return "'"
                + UNPRINTABLE
                        .matcher(cut)
                        .replaceAll(found ->
                                String.format("\\\\u%04x", found.group().codePointAt(0))) + "'";
    }

    static String suggestion(String word, Collection<String> known, String prefix) {
        if (word.length() > LONGEST_QUOTE) return "";
        return known.stream()
                .max(Comparator.comparingDouble(each -> likeness(word, each)))
                .filter(nearest -> likeness(word, nearest) >= 0.5)
                .map(nearest -> " Did you mean " + quote(prefix + nearest) + "?")
                .orElse("");
    }

    /** The share of both words' characters that are in their longest common subsequence. */
    private static double likeness(String one, String other) {
        int[][] common = new int[one.length() + 1][other.length() + 1];
        for (int row = 0; row < one.length(); row++) {
            for (int column = 0; column < other.length(); column++) {
                common[row + 1][column + 1] = one.charAt(row) == other.charAt(column)
                        ? common[row][column] + 1
                        : Math.max(common[row][column + 1], common[row + 1][column]);
            }
        }
        return 2.0 * common[one.length()][other.length()] / (one.length() + other.length());
    }
}
