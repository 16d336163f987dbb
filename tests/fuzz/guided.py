"""Has atheris drive each target in turn. run.sh starts this with the sanitizers loaded."""

import multiprocessing
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["partitioners"], enable_loader_override=False):
    from tests.fuzz.dice import Dice
    from tests.fuzz.seeded import MOST_BYTES, MOST_SECONDS, input_for
    from tests.fuzz.targets import TARGETS

# The sanitizers and the tracing of coverage slow everything down.
SLOWER = 6
LIMITS = [f"-timeout={SLOWER * MOST_SECONDS}", f"-malloc_limit_mb={MOST_BYTES >> 20}", "-rss_limit_mb=2048"]
QUIET = ["-verbosity=0", "-detect_leaks=0", "-print_funcs=0", "-print_final_stats=1"]


def fuzz(out, seconds_or_file, name):
    corpus = Path(out, "corpus", name)
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in range(50):
        (corpus / f"seed-{seed}").write_bytes(input_for(seed))
    search = [f"-max_total_time={seconds_or_file}", "-max_len=4096", str(corpus)]
    inputs = search if seconds_or_file.isdigit() else [seconds_or_file]
    arguments = [sys.argv[0], *LIMITS, *QUIET, f"-artifact_prefix={out}/{name}-", *inputs]
    atheris.Setup(arguments, lambda data: TARGETS[name](Dice(data)))
    atheris.Fuzz()


def main(out, seconds_or_file, *names):
    """libFuzzer runs once in a process, and a fork saves instrumenting the package again."""
    failed = []
    for name in names or TARGETS:
        print(f"== {name}", flush=True)
        child = multiprocessing.get_context("fork").Process(target=fuzz, args=(out, seconds_or_file, name))
        child.start()
        child.join()
        failed += [name] * bool(child.exitcode)
    sys.exit(f"These targets failed: {' '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
