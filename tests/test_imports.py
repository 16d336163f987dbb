"""What each way in may load, and that nothing is left to load at a bad moment."""

import json
import os
import subprocess
import sys
import textwrap

import pytest

import partitioners
from partitioners import admin, analysis, producer, strategies

TABLES = {"duckdb", "numpy", "pyarrow", "pandas", "sqlalchemy"}
NEVER = TABLES | {"importlib.metadata", "multiprocessing", "partitioners.consumer"}
CLIENT = {"partitioners.producer", "partitioners.cluster", "partitioners.moves", "confluent_kafka.admin"}
COMMAND = "from partitioners.cli.commands import run; assert run({!r}.split()) == 0"


def output_of(script):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize(
    ("entry", "unwanted"),
    [
        ("import partitioners", NEVER | CLIENT | {"partitioners.strategies"}),
        ("import partitioners; partitioners.create('java').partition('k', 3)", NEVER | CLIENT),
        ("from partitioners import Producer; Producer({'partitioner': 'java', 'log_level': 0})", NEVER),
        (COMMAND.format("which k -n 3"), NEVER | CLIENT | {"rich.progress"}),
        (COMMAND.format("--help"), NEVER | {"rich", "partitioners.producer"}),  # which loads every command
    ],
)
def test_what_is_not_loaded(entry, unwanted):
    script = f"import json, sys, confluent_kafka; before = set(sys.modules); {entry}\n"
    script += "print(json.dumps(list(sys.modules.keys() - before)))"
    assert not unwanted & set(json.loads(output_of(script).splitlines()[-1]))


@pytest.mark.parametrize("package", [partitioners, analysis, admin, producer, strategies])
def test_every_public_name_is_there(package):
    assert set(package.__all__) <= set(dir(package))
    for name in package.__all__:
        assert getattr(package, name).__name__.rpartition(".")[2] == name
    with pytest.raises(AttributeError, match="has no attribute 'nothing'"):
        package.nothing  # noqa: B018


def test_threads_may_each_use_a_name_first():
    script = """
        import sys, threading, partitioners

        def use(name):
            together.wait()
            getattr(partitioners, name)

        sys.setswitchinterval(1e-5)
        names = [*partitioners.__all__, "consumer", "adapters"]
        together = threading.Barrier(len(names))
        for name in names:
            threading.Thread(target=use, args=[name]).start()
    """
    assert output_of(script) == ""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_child_imports_nothing(cluster):
    script = f"""
        import os, sys, partitioners
        if os.fork() == 0:
            before = set(sys.modules)
            config = {{"bootstrap.servers": {cluster.bootstrap_servers!r}, "partitioner": "stable"}}
            with partitioners.Producer(config | {{"partitioner.base": 1}}) as producer:
                producer.produce("forked", key=partitioners.keys.int64(7))
                producer.produce_columns("forked", key=["k"])
            partitioners.create("java").partition_many(["k"], 3, threads=2)
            partitioners.metrics, partitioners.testing, partitioners.SerializingProducer
            print(sorted(sys.modules.keys() - before), flush=True)
            os._exit(0)
        os.wait()
    """
    assert output_of(script) == "[]\n"


@pytest.mark.parametrize("first_use", ["producer()", "pass"], ids=["before exit", "at exit"])
def test_what_an_early_exit_handler_produces_is_delivered(cluster, first_use):
    script = f"""
        import atexit, functools, sys, partitioners

        @functools.cache
        def producer():
            config = {{"bootstrap.servers": {cluster.bootstrap_servers!r}, "partitioner": "java"}}
            return partitioners.Producer(config | {{"linger.ms": 500}})

        @atexit.register
        def last_words():
            producer()
            before = set(sys.modules)
            tell = lambda error, _: print(error, sorted(sys.modules.keys() - before))
            producer().produce("last", key="k", on_delivery=tell)

        {first_use}
    """
    assert output_of(script) == "None []\n"
