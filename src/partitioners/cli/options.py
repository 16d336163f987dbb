"""The options that commands share."""

import codecs
import functools
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import click

from partitioners.analysis.text import KEY_TYPES
from partitioners.settings.assignments import MOST_PARTITIONS
from partitioners.settings.values import quote

Command = Callable[..., Any]
COUNT = click.IntRange(1, MOST_PARTITIONS)
_LARGEST_FILE = 8 << 20
_SETTING = re.compile(r"\s*([\w.-]+)\s*[=:]\s*(.*?)\s*", re.DOTALL)
# What a Java producer's file has, that librdkafka would refuse and no command needs.
_JAVA_ONLY = re.compile(
    r"(key|value)\.(de)?serializer|schema\.registry\..*|basic\.auth\..*|interceptor\.classes|buffer\.memory"
    r"|max\.block\.ms|max\.request\.size|client\.dns\.lookup|auto\.register\.schemas|use\.latest\.version"
)
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}

key_type = click.option(
    "--key-type",
    type=click.Choice(KEY_TYPES, case_sensitive=False),
    default="string",
    show_default=True,
    help="How the producer serializes keys.",
)
brokers = click.option("-b", "--brokers", metavar="HOST:PORT", help="The bootstrap servers.")


def common(command: Command) -> Command:
    """Add --json, -X and -F, and pass the command their `settings`."""

    @click.option(
        "-X", "pairs", multiple=True, metavar="NAME=VALUE", help="A partitioner or librdkafka setting."
    )
    @click.option(
        "-F", "files", multiple=True, metavar="FILE", help="A properties file of settings; -X wins."
    )
    @click.option("--json", "as_json", is_flag=True, help="Print JSON.")
    @functools.wraps(command)
    def with_settings(pairs: list[str], files: list[str], brokers: str | None = None, **more: Any) -> Any:
        given = [line for file in files for line in _lines(file)]
        given += [(f"-X number {number}", pair) for number, pair in enumerate(pairs, 1)]
        settings = dict(pair for where, text in given for pair in _parse(where, text))
        if brokers is not None:
            settings.pop("metadata.broker.list", None)
            settings["bootstrap.servers"] = brokers
        return command(settings=settings, **more)

    return with_settings


def reading(command: Command) -> Command:
    """Add the options that say how to read a file of keys."""
    added = (
        click.option("--column", metavar="NAME", help="The keys' column: a name, a.nested.path or a number."),
        click.option("--count-column", metavar="NAME", help="The column of each key's number of records."),
        click.option("--separator", type=_separator, metavar="TEXT", help="What is between the columns."),
        click.option(
            "--encoding", type=_encoding, metavar="NAME", help="Of text with no BOM. Default: UTF-8."
        ),
        click.option("--null", metavar="TEXT", help="What the file has for no key, such as null."),
        click.option(
            "--decimal-mark", type=click.Choice([".", ","]), help="Says how to read a count of 1,234."
        ),
        click.option("--sheet", metavar="NAME", help="The sheet of an .xlsx file."),
        click.option("--verbatim", is_flag=True, help="Take keys as written, whatever they look like."),
    )
    for option in reversed(added):
        command = option(command)
    return command


def _separator(text: str) -> str:
    if not text or re.search(r'["\r\n]', text):
        raise ValueError("it must be some text with no quote or line break, such as : or tab")
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text.strip().lower(), text)


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"{quote(name)} is not an encoding, such as cp1252 or utf-16-le") from None
    return codecs.lookup(name).name


def bounds(command: Command) -> Command:
    last = click.option(
        "--last", type=click.IntRange(1), metavar="N", help="Read each partition's last N offsets."
    )
    since = click.option(
        "--since", type=moment, metavar="WHEN", help="Read from 30m, 2h or 7d ago, or an ISO time."
    )
    return last(since(command))


def moment(text: str) -> datetime:
    if ago := re.fullmatch(
        r"(?i)\s*([0-9]{1,4}(?:\.[0-9]+)?)\s*(s|sec|m|min|h|hours?|d|days?|w|weeks?)\s*", text
    ):
        return datetime.now(UTC) - timedelta(**{_UNITS[ago[2][0].lower()]: float(ago[1])})
    try:
        return datetime.fromisoformat(text.strip()).astimezone()
    except (ValueError, OverflowError):
        raise ValueError(
            f"{quote(text)} is neither a span such as 2h nor a time such as 2026-05-31T09:00Z"
        ) from None


def _lines(file: str) -> Iterator[tuple[str, str]]:
    try:
        with Path(file).open(encoding="utf-8-sig") as opened:
            text = opened.read(_LARGEST_FILE)
    except UnicodeDecodeError:
        raise ValueError(f"{file} is not UTF-8 text. Save it as UTF-8") from None
    if len(text) == _LARGEST_FILE:
        raise ValueError(f"{file} is too large to be a file of settings")
    joined = ""
    for number, line in enumerate([*map(str.strip, text.split("\n")), ""], 1):
        if joined or not line.startswith(("#", "!")):
            joined += line.removesuffix("\\")
            if joined and not line.endswith("\\"):
                yield f"{file}, line {number},", joined
                joined = ""


def _parse(where: str, text: str) -> Iterator[tuple[str, str]]:
    # Errors say where, and never what: the text may be a password.
    match = _SETTING.fullmatch(text)
    if not match or ("." not in match[1] and "=" not in text and match[1].lower() != "partitioner"):
        raise ValueError(f"{where} is not NAME=VALUE")
    name, value = match[1].lower(), match[2]
    first = name.partition(".")[0]
    if first not in ("partitioner", "partition") and get_close_matches(first, ["partitioner"], cutoff=0.85):
        raise ValueError(f"{where} has {quote(first)}. Did you mean 'partitioner'?")
    if _JAVA_ONLY.fullmatch(name):
        return
    if name != "sasl.jaas.config":
        yield name, value
        return
    login = {
        field: text for field, _, text in re.findall(r"""(username|password)\s*=\s*(["'])(.*?)\2""", value)
    }
    if len(login) < 2:
        raise ValueError(
            f"{where} has a sasl.jaas.config with no username and password. Use librdkafka's settings"
        )
    yield from ((f"sasl.{field}", text) for field, text in login.items())
