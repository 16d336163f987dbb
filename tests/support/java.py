"""Runs Java programs with Apache Kafka's jars, which Maven fetches on first use."""

import contextlib
import functools
import json
import shutil
import statistics
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCES = ROOT / "tests/java"
_BUILD = ROOT / "build/java"


def available():
    return all(shutil.which(tool) for tool in ("java", "javac", "mvn"))


@functools.cache
def classpath(pom=SOURCES / "pom.xml"):
    listing = _BUILD / ("classpath.txt" if pom.parent == SOURCES else f"{pom.parent.name}.txt")
    with _one_builder():
        if not _is_fresh(listing, [pom]) or not Path(listing.read_text().split(":")[0]).exists():
            listing.unlink(missing_ok=True)
            goal = ["dependency:build-classpath", f"-Dmdep.outputFile={listing}"]
            subprocess.run(["mvn", "--quiet", "--batch-mode", "--file", pom, *goal], check=True)
        return listing.read_text().strip()


@functools.cache
def classes():
    """Compile our Java programs, and return where their classes are."""
    target, stamp = _BUILD / "classes", _BUILD / "compiled"
    sources = [
        *SOURCES.glob("*.java"),
        *ROOT.glob("java/src/main/**/*.java"),
        *ROOT.glob("java/src/**/Fixtures.java"),
    ]
    options = ["-proc:none", "-encoding", "UTF-8", "-cp", classpath(), "-d", target]
    with _one_builder():
        if not _is_fresh(stamp, [*sources, SOURCES / "pom.xml"]):
            subprocess.run(["javac", *options, *sources], check=True)
            stamp.touch()
    return target


@contextlib.contextmanager
def _one_builder():
    import fcntl  # not on Windows, where the wheel's tests import this module and run no Java

    _BUILD.mkdir(parents=True, exist_ok=True)
    with (_BUILD / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _is_fresh(built, sources):
    return built.exists() and all(built.stat().st_mtime >= source.stat().st_mtime for source in sources)


def command(main_class, *arguments, extra_path="", log_level="error"):
    options = ["-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Djava.net.preferIPv4Stack=true"]
    options += ["-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8"]
    options.append(f"-Dorg.slf4j.simpleLogger.defaultLogLevel={log_level}")
    path = f"{extra_path}:{classpath()}" if extra_path else classpath()
    return ["java", *options, "-cp", path, main_class, *map(str, arguments)]


def run(main_class, *arguments, stdin=""):
    """Run one of our programs, and return what it printed."""
    line = command(main_class, *arguments, extra_path=classes())
    return subprocess.run(
        line, input=stdin, stdout=subprocess.PIPE, text=True, check=True, timeout=150
    ).stdout


def produce(bootstrap, topic, keys, settings=None):
    """Send keys with the real KafkaProducer, and return the partitions that the broker acknowledged."""
    pairs = [f"{name}={value}" for name, value in (settings or {}).items()]
    printed = run("SendKeys", bootstrap, topic, *pairs, stdin="".join(f"{key.hex()}\n" for key in keys))
    return [int(line) for line in printed.split()]


def jmh(source, keys, directory):
    """Run a JMH class whose parameter `file` holds these keys, and return each benchmark's median score."""
    (directory / "keys").write_bytes(b"\n".join(keys))
    path = f"{directory}:{classes()}:{classpath()}"
    processor = "org.openjdk.jmh.generators.BenchmarkProcessor"
    subprocess.run(["javac", "-processor", processor, "-cp", path, "-d", directory, source], check=True)
    options = [
        "-p",
        f"file={directory / 'keys'}",
        "-foe",
        "true",
        "-rf",
        "json",
        "-rff",
        directory / "result",
    ]
    subprocess.run(["java", "-cp", path, "org.openjdk.jmh.Main", *options], check=True)
    return {
        result["benchmark"].rpartition(".")[2]: statistics.median(
            score for fork in result["primaryMetric"]["rawData"] for score in fork
        )
        for result in json.loads((directory / "result").read_text())
    }


if __name__ == "__main__":
    classes()
