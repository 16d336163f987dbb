#!/usr/bin/env bash
# Checks the kernels of both architectures and the whole extension, under the sanitizers and valgrind.
set -euo pipefail
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
sanitize=(-fsanitize=address,undefined -fno-sanitize-recover=all)
export ASAN_OPTIONS=detect_leaks=0
other=$([ "$(uname -m)" = x86_64 ] && echo aarch64 || echo x86_64)
emulate=("qemu-$other" -cpu max -L "/usr/$other-linux-gnu")

check() { # COMPILER FLAGS [RUNNER...]
  echo "== $1 $2"
  $1 $2 -Wall -Wextra -Werror -Isrc/_native/kernels tests/c/check_kernels.c -o "$scratch/check"
  "${@:3}" "$scratch/check" <tests/fixtures/java.tsv
}
for flags in -O3 "-O1 ${sanitize[*]}"; do
  check cc "$flags"
  check "$other-linux-gnu-gcc" "$flags" "${emulate[@]}"
done

echo "== every strategy through every entry point, under memcheck"
"$checkout/.venv/bin/python" -m tests.c.memcheck

echo "== the extension, under the sanitizers"
git ls-files -co --exclude-standard -z | xargs -0 cp --parents -t "$scratch"
cd "$scratch"
CFLAGS="${sanitize[*]} -fwrapv" "$checkout/.venv/bin/pip" install --quiet --no-deps --target built .
LD_PRELOAD="$(cc -print-file-name=libasan.so) $(cc -print-file-name=libstdc++.so)" PYTHONPATH=built PYTHONMALLOC=malloc \
  "$checkout/.venv/bin/pytest" -q tests/strategies -k "not java_examples and not balances"
