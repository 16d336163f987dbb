package partitioners;

import java.util.Set;

/** A strategy whose settings have been read and checked. docs/placement.md gives each one's rule. */
interface Strategy {
    /** Throws ConfigException if the settings cannot serve this many partitions. */
    Rule over(int partitions, Keyless keyless);

    /** The routed keys that the settings place by name. */
    default Set<Name> namedKeys() {
        return Set.of();
    }

    /** Throws if framing hides a name. A pinned key is checked too, though the rule never sees it. */
    default void checkNames(Outgoing record) {}

    interface Rule {
        /** {@code routed} is the field {@code route.by}, or null for a record with no key. */
        int place(byte[] routed, Outgoing record);
    }
}
