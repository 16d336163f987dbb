"""Run by a new installation with no extras: each key goes in order from `produce` to a handler."""

import importlib
import sys
import sysconfig
from pathlib import Path

import partitioners
from partitioners.consumer import OrderedConsumer

KEYS, ROUNDS = 50, 40


def import_every_native_module():
    package = Path(partitioners.__file__).parent
    assert package.is_relative_to(sys.prefix), f"{package} is not the installed one"
    stubs = list(package.glob("_native/*/*.pyi"))
    assert stubs
    for stub in stubs:
        importlib.import_module(f"partitioners._native.{stub.parent.name}.{stub.stem}")


def send_and_handle():
    handled = {b"%d" % key: [] for key in range(KEYS)}
    with partitioners.testing.cluster({"orders": 6}) as servers:
        config = {"bootstrap.servers": servers, "log_level": 3}
        with partitioners.Producer(config | {"partitioner": "java"}) as producer:
            for number in range(ROUNDS):
                for key in handled:
                    producer.produce("orders", str(number), key)
        OrderedConsumer(
            config | {"group.id": "installed"},
            ["orders"],
            lambda message: handled[message.key()].append(int(message.value())),
        ).run(until_end=True)
    assert list(handled.values()) == [list(range(ROUNDS))] * KEYS
    print(f"Handled {KEYS * ROUNDS} records in order")


if __name__ == "__main__":
    import_every_native_module()
    send_and_handle()
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        assert not sys._is_gil_enabled(), "an import turned the GIL on"
        print("The GIL is still off")
