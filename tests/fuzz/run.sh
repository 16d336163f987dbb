#!/usr/bin/env bash
# Builds the extension under ASan and UBSan, and has atheris drive each target in turn.
# Usage: run.sh SECONDS [TARGET...]. In place of the seconds, a file is run once: that is how to replay a finding.
set -euo pipefail
python=${BIN:-$PWD/.venv/bin}/python
out=build/fuzz

# The override comes after setup.py's flags. Unoptimized code keeps every read, and builds far sooner.
CC=clang LDSHARED="clang -shared" CCC_OVERRIDE_OPTIONS="# +-O0 +-gline-tables-only" \
  CFLAGS="-fwrapv -w -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all" \
  "$python" setup.py -q build --build-lib "$out/lib" --build-temp "$out/objects"

LD_PRELOAD=$("$python" -c 'import atheris; print(atheris.path())')/asan_with_fuzzer.so \
  ASAN_OPTIONS=detect_leaks=0:quarantine_size_mb=16:malloc_context_size=2 PYTHONMALLOC=malloc \
  PYTHONPATH=$out/lib${PYTHONPATH:+:$PYTHONPATH} exec "$python" -m tests.fuzz.guided "$out" "$@"
