"""Runs Java programs with Apache Kafka's jars, which Maven fetches on first use."""

import functools
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCES = ROOT / "tests/java"


def available():
    return all(shutil.which(tool) for tool in ("java", "javac", "mvn"))


@functools.cache
def classpath():
    pom, listing = SOURCES / "pom.xml", ROOT / "build/java/classpath.txt"
    fresh = listing.exists() and listing.stat().st_mtime >= pom.stat().st_mtime
    if not fresh or not Path(listing.read_text().split(":")[0]).exists():
        listing.unlink(missing_ok=True)
        goal = ["dependency:build-classpath", f"-Dmdep.outputFile={listing}"]
        subprocess.run(["mvn", "--quiet", "--batch-mode", "--file", pom, *goal], check=True)
    return listing.read_text().strip()


@functools.cache
def classes():
    """Compile our Java programs, and return where their classes are."""
    target = ROOT / "build/java/classes"
    sources = [*SOURCES.glob("*.java"), *ROOT.glob("examples/**/*.java")]
    options = ["-proc:none", "-encoding", "UTF-8", "-cp", classpath(), "-d", target]
    subprocess.run(["javac", *options, *sources], check=True)
    return target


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
