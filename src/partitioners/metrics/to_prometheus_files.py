"""prometheus-client's multiprocess mode, where one worker answers for all from the files that they write."""

import atexit
import os
import threading
import time

from prometheus_client import Counter, Gauge

from partitioners.metrics.book import Book, Series, log
from partitioners.metrics.figures import FIGURES, Figure, Form

_COPY_EVERY = 2.0


class Copier:
    """Copies the figures into ordinary metrics, from a thread in each process that has a client."""

    def __init__(self) -> None:
        self.book = Book(on_client=self._start)
        self._metrics = {figure: _metric(figure) for figure in FIGURES}
        self._start_afresh()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_afresh)
        atexit.register(self._copy)

    def _start_afresh(self) -> None:
        self._lock, self._started = threading.Lock(), threading.Lock()
        self._copied: dict[Figure, Series] = {}

    def _start(self) -> None:
        if self._started.acquire(blocking=False):
            threading.Thread(target=self._keep_copying, name="partitioners-metrics", daemon=True).start()

    def _keep_copying(self) -> None:
        while True:
            time.sleep(_COPY_EVERY)
            try:
                self._copy()
            except Exception:
                log.exception("the figures could not be written to PROMETHEUS_MULTIPROC_DIR")

    def _copy(self) -> None:
        with self._lock:
            for figure, series in self.book.read().items():
                copied = self._copied.setdefault(figure, {})
                # A series cannot be taken out of a file, so a level that is gone becomes 0.
                gone = {} if figure.form is Form.COUNT else dict.fromkeys(copied, 0)
                for labels, value in (gone | series).items():
                    if value != copied.get(labels):
                        _write(self._metrics[figure].labels(*labels), value, copied.get(labels, 0))
                        copied[labels] = value


def _metric(figure: Figure) -> Counter | Gauge:
    name, text, labels = figure.prometheus_name, figure.help, ("client", *figure.labels)
    if figure.form is Form.COUNT:
        return Counter(name, text, labels)
    return Gauge(name, text, labels, multiprocess_mode="livesum" if figure.form is Form.LEVEL else "livemax")


def _write(metric: Counter | Gauge, value: float, before: float) -> None:
    if isinstance(metric, Counter):
        metric.inc(value - before)
    else:
        metric.set(value)
