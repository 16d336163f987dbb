"""The commands, and how their errors end."""

import importlib
import os
import sys
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import click
from confluent_kafka import KafkaException

from partitioners import analysis
from partitioners.analysis import text
from partitioners.analysis.where import asks_for_stored, configured, require_key_only
from partitioners.cli import display, options, reports, which_report

Settings = dict[str, Any]

#: The other commands, each with the module that has it.
_ELSEWHERE = {
    "apply": "moving",
    "balance": "balancing",
    "grow": "moving",
    "offsets": "offsets",
    "parked": "parked",
    "show": "moving",
}


class _Commands(click.Group):
    """Imports a command when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*self.commands, *_ELSEWHERE})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands:
            # For a misspelt name, click needs them all to suggest one.
            for name in [cmd_name] if cmd_name in _ELSEWHERE else _ELSEWHERE:
                self.add_command(getattr(importlib.import_module(f".{_ELSEWHERE[name]}", __package__), name))
        return self.commands.get(cmd_name)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="kafka-partitioners")
def partitioners() -> None:
    """Where does this key go, how skewed is my topic, and who broke its order?

    \b
    Example:
      partitioners which order-7 -n 12
    """


@partitioners.command()
@click.argument("keys", nargs=-1, required=True, metavar="KEY...")
@click.option(
    "-n", "--partitions", type=click.IntRange(1, 2**31 - 1), metavar="N", required=True, help="How many."
)
@options.key_type
@options.common
def which(keys: Sequence[str], partitions: int, key_type: str, settings: Settings, as_json: bool) -> None:
    """Show where each client puts a key, and the strategy given with -X.

    \b
    Examples:
      partitioners which order-7 order-8 -n 12
      partitioners which -n 12 --key-type int64 -- -1234
    """
    _refuse_managed(settings, "Name a strategy with -X: `partitioners show TOPIC` gives the topic's")
    own = configured(settings)
    for strategy in own.values():
        require_key_only(strategy)
    found = {key: analysis.which(text.serialize(key, key_type), partitions, settings) for key in keys}
    if as_json:
        display.print_json(found)
    else:
        which_report.which(found, partitions, list(own))


@partitioners.command()
@click.argument("file", required=False)
@click.option(
    "-n", "--partitions", type=options.COUNT, metavar="N", help="How many. Default: those of --topic."
)
@options.reading
@options.key_type
@click.option("--topic", help="Read the keys from this topic, in place of FILE.")
@options.brokers
@options.bounds
@click.option("--grow-to", type=options.COUNT, metavar="N", help="Show what moves if the topic grows to N.")
@click.option("--from", "moved_from", metavar="NAME", help="Show what moves in a change from this strategy.")
@options.common
def plan(
    file: str | None,
    partitions: int | None,
    topic: str | None,
    last: int | None,
    since: datetime | None,
    grow_to: int | None,
    moved_from: str | None,
    settings: Settings,
    as_json: bool,
    **reading: Any,
) -> None:
    """Try the strategies on your own keys, and suggest settings.

    FILE has one key a line, or is CSV, JSON, Parquet, .xlsx or a Kafka client's output, and may be gzipped.
    Without it, or as -, it is standard input. Where there is no header, give columns by number.

    \b
    Examples:
      partitioners plan keys.txt -n 12 --grow-to 16
      partitioners plan orders.csv --column city -n 12
      partitioners plan kcat.txt --column 1 --separator : -n 12
      partitioners plan --topic orders -b localhost:9092 \\
        -X partitioner.region.from=prefix
    """
    moves: dict[str, Any] = {"grow_to": grow_to, "moved_from": moved_from}
    with display.progress("Reading keys") as progress:
        if topic is not None:
            if file or any(value not in (None, False, "string") for value in reading.values()):
                raise click.UsageError(
                    "--topic goes with no FILE, --column, --key-type or other option of a file"
                )
            result = analysis.plan_topic(
                topic, settings, partitions=partitions, last=last, since=since, progress=progress, **moves
            )
        elif partitions is None:
            raise click.UsageError("give the number of partitions, as in -n 12")
        elif last or since:
            raise click.UsageError("--last and --since go with --topic")
        elif file is None and sys.stdin.isatty():
            raise click.UsageError("give a FILE of keys, or --topic")
        else:
            for each in (settings, {"partitioner": moved_from}):
                _refuse_managed(each, "Plan with --topic in place of FILE, or name a strategy")
            with analysis.count_file(sys.stdin.buffer if file in (None, "-") else file, **reading) as counts:
                result = analysis.plan(counts, partitions, settings, **moves)
    display.print_json(result) if as_json else reports.plan(result, topic)


@partitioners.command()
@click.argument("topic")
@options.brokers
@options.bounds
@options.common
def audit(topic: str, last: int | None, since: datetime | None, settings: Settings, as_json: bool) -> int:
    """Find a topic's skew, its writers and its split keys.

    It joins no group and commits nothing. The exit status is 1 if a key is split between partitions, or
    if the settings name a partitioner that did not write the topic. It is 3 if they cannot be checked.

    \b
    Examples:
      partitioners audit orders -b localhost:9092
      partitioners audit orders -F producer.properties --since 2h
    """
    with display.progress("Reading the topic") as progress:
        result = analysis.audit(topic, settings, last=last, since=since, progress=progress)
    display.print_json(result) if as_json else reports.audit(result)
    is_unchecked = not result.split_keys and result.fit is not None and result.fit.verdict == "unknown"
    return 3 if is_unchecked else int(not result.passes)


def _refuse_managed(settings: Settings, cure: str) -> None:
    if asks_for_stored(settings, None):
        raise ValueError(
            f"partitioner=managed means a topic's stored rule, and no topic is read here. {cure}"
        )


def run(arguments: Sequence[str]) -> int:
    try:
        return partitioners.main(arguments or ["--help"], "partitioners", standalone_mode=False) or 0
    except click.Abort:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except click.ClickException as error:
        problem = error.format_message()
    except KafkaException as error:
        problem = error.args[0].str()
    except OSError as error:
        problem = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except (ValueError, TypeError) as error:
        problem = str(error)
    except Exception as error:  # from a user's own partitioner; status 1 would read as a split key
        duckdb = sys.modules.get("duckdb")
        problem = (
            str(error) if duckdb and isinstance(error, duckdb.Error) else f"{type(error).__name__}: {error}"
        )
    print(f"error: {display.inert(' '.join(problem.split()))}", file=sys.stderr)
    return 2
