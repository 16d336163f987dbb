"""The figures as a collector of prometheus-client."""

import threading
import weakref
from collections.abc import Iterator

from prometheus_client import REGISTRY, CollectorRegistry, values
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from partitioners.metrics.book import Book, Series
from partitioners.metrics.figures import FIGURES, Figure, Form
from partitioners.metrics.to_prometheus_files import Copier

_lock = threading.Lock()
_books: weakref.WeakKeyDictionary[CollectorRegistry, Book] = weakref.WeakKeyDictionary()


def book_for(registry: CollectorRegistry | None) -> Book:
    if not isinstance(registry, CollectorRegistry | None):
        raise TypeError(
            f"registry must be a prometheus_client.CollectorRegistry, not {type(registry).__name__}"
        )
    # In multiprocess mode a scrape reads the process's files, whichever registry it goes through.
    has_files = values.ValueClass is not values.MutexValue
    registry = REGISTRY if registry is None or has_files else registry
    with _lock:
        if registry not in _books:
            _books[registry] = Copier().book if has_files else _Collector(registry).book
        return _books[registry]


class _Collector(Collector):
    def __init__(self, registry: CollectorRegistry) -> None:
        self.book = Book()
        registry.register(self)

    def describe(self) -> Iterator[Metric]:
        return (_family(figure, {}) for figure in FIGURES)

    def collect(self) -> Iterator[Metric]:
        return (_family(figure, series) for figure, series in self.book.read().items() if series)


def _family(figure: Figure, series: Series) -> Metric:
    kind = CounterMetricFamily if figure.form is Form.COUNT else GaugeMetricFamily
    family, names = kind(figure.prometheus_name, figure.help), ("client", *figure.labels)
    for labels, value in series.items():
        family.add_sample(
            figure.prometheus_name, {n: v for n, v in zip(names, labels, strict=True) if v}, value
        )
    return family
