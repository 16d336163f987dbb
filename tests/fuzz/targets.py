"""Each target takes `Dice`, and raises unless our code accepts the input or refuses it clearly."""

from tests.fuzz import columns, consuming, placing

TARGETS = {
    target.__name__: target
    for target in (
        consuming.headers,
        consuming.commits,
        consuming.growth,
        consuming.parked,
        consuming.summaries,
        placing.placements,
        placing.log_of_changes,
        placing.leases,
        placing.settings,
        placing.json_field,
        columns.columns,
    )
}
