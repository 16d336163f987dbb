"""The figures as OpenTelemetry's asynchronous instruments."""

import functools
import threading
import weakref

from opentelemetry.metrics import CallbackOptions, MeterProvider, Observation, get_meter_provider

from partitioners.metrics.book import Book, Series
from partitioners.metrics.figures import ATTRIBUTES, FIGURES, Figure, Form

_lock = threading.Lock()
_books: weakref.WeakKeyDictionary[MeterProvider, Book] = weakref.WeakKeyDictionary()
# Until a global provider is set there is a stand-in, which then hands its instruments on.
_global: list[Book] = []


def book_for(provider: MeterProvider | None) -> Book:
    if not isinstance(provider, MeterProvider | None):
        raise TypeError(
            f"meter_provider must be OpenTelemetry's MeterProvider, not {type(provider).__name__}"
        )
    with _lock:
        provider = provider or get_meter_provider()
        is_global = provider is get_meter_provider()
        if provider not in _books:
            _books[provider] = _global[0] if is_global and _global else _Instruments(provider).book
        if is_global:
            _global[:] = [_books[provider]]
        return _books[provider]


class _Instruments:
    def __init__(self, provider: MeterProvider) -> None:
        self.book = Book()
        self._unasked: dict[Figure, Series] = {}
        meter = provider.get_meter("partitioners")
        makers = {
            Form.COUNT: meter.create_observable_counter,
            Form.LEVEL: meter.create_observable_up_down_counter,
            Form.PEAK: meter.create_observable_gauge,
        }
        for figure in FIGURES:
            makers[figure.form](
                figure.name, [functools.partial(self._observe, figure)], figure.unit, figure.help
            )

    def _observe(self, figure: Figure, options: CallbackOptions) -> list[Observation]:
        """A collection asks for each figure once, so the clients are read when one is asked for again."""
        if (series := self._unasked.pop(figure, None)) is None:
            found = self.book.read()
            series, self._unasked = found.pop(figure), found
        names = [ATTRIBUTES[label] for label in ("client", *figure.labels)]
        return [
            Observation(value, {n: v for n, v in zip(names, labels, strict=True) if v})
            for labels, value in series.items()
        ]
