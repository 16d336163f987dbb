package partitioners;

/** Settings laid out over one topic's partitions. */
final class Placement {
    private final Field route;
    private final Strategy.Rule rule;

    Placement(Field route, Strategy.Rule rule) {
        this.route = route;
        this.rule = rule;
    }

    int place(Outgoing record) {
        return rule.place(route.require(record), record);
    }
}
