"""Has atheris drive one target. run.sh starts this with the sanitizers loaded."""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["partitioners"], enable_loader_override=False):
    from tests.fuzz.dice import Dice
    from tests.fuzz.seeded import MOST_BYTES, MOST_SECONDS, input_for
    from tests.fuzz.targets import TARGETS

# The sanitizers and the tracing of coverage slow everything down.
SLOWER = 6


def main(name, seconds_or_file, out):
    corpus = Path(out, "corpus", name)
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in range(50):
        (corpus / f"seed-{seed}").write_bytes(input_for(seed))
    flags = [
        f"-timeout={SLOWER * MOST_SECONDS}",
        f"-malloc_limit_mb={MOST_BYTES >> 20}",
        "-rss_limit_mb=2048",
    ]
    flags += [f"-artifact_prefix={out}/{name}-", "-max_len=4096", "-verbosity=0", "-print_final_stats=1"]
    flags += (
        [f"-max_total_time={seconds_or_file}", str(corpus)]
        if seconds_or_file.isdigit()
        else [seconds_or_file]
    )
    print(f"== {name}", flush=True)
    atheris.Setup([sys.argv[0], *flags], lambda data: TARGETS[name](Dice(data)))
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
