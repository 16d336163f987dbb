"""Lets a client and its side clients share what the user's `oauth_cb` returns."""

import threading
import time
from collections.abc import Callable, Mapping
from typing import Any


class SharedToken:
    """An `oauth_cb` that asks the user's again only once its token is half spent.

    librdkafka renews at four fifths, so a client that renews never gets its own token back.
    """

    def __init__(self, fetch: Callable[[Any], Any]) -> None:
        self._fetch = fetch
        self._lock = threading.Lock()
        self._token: Any = None
        self._fresh_until = 0.0

    def __call__(self, config: Any) -> Any:
        with self._lock:
            if time.time() >= self._fresh_until:
                self._token = self._fetch(config)
                match self._token:  # confluent-kafka explains any other form
                    case (str(), int() | float() as expires_at, *_):
                        self._fresh_until = (time.time() + expires_at) / 2
            return self._token


def sharing_tokens(config: Mapping[str, Any]) -> dict[str, Any]:
    callback = config.get("oauth_cb")
    is_unshared = callable(callback) and not isinstance(callback, SharedToken)
    return {**config, "oauth_cb": SharedToken(config["oauth_cb"])} if is_unshared else dict(config)
