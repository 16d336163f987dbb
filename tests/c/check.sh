#!/usr/bin/env bash
# Checks the kernels of both architectures, the send path and the whole extension, under the sanitizers and valgrind.
# Arguments choose among the parts: kernels, memcheck, plugin, addresses, threads.
set -euo pipefail
bin=${BIN:-$PWD/.venv/bin}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
sanitize=(-fsanitize=address,undefined -fno-sanitize-recover=all)
export ASAN_OPTIONS=detect_leaks=0
other=$([ "$(uname -m)" = x86_64 ] && echo aarch64 || echo x86_64)
emulate=("qemu-$other" -cpu max -L "/usr/$other-linux-gnu")

check() { # COMPILER FLAGS [RUNNER...]
  echo "== $1 $2"
  $1 $2 -Wall -Wextra -Werror -Isrc/_native/kernels tests/c/check_kernels.c src/_native/kernels/*.c \
    -o "$scratch/check"
  "${@:3}" "$scratch/check" <tests/fixtures/java.tsv
  $1 $2 -Wall -Wextra -Werror -Isrc/_native/kernels tests/c/check_json.c -o "$scratch/check"
  "$bin/python" -m tests.support.json_texts 100000 1 | "${@:3}" "$scratch/check"
}

kernels() {
  for flags in -O3 "-O1 ${sanitize[*]}"; do
    check cc "$flags"
    check "$other-linux-gnu-gcc" "$flags" "${emulate[@]}"
  done
}

memcheck() {
  echo "== every strategy through every entry point, under memcheck"
  "$bin/python" -m tests.c.memcheck
}

plugin() {
  for flags in "${sanitize[*]}" -fsanitize=thread; do
    echo "== the plug-in and its ledgers, from several threads: $flags"
    cc -O1 -g $flags -pthread -Wall -Wextra -Wno-unused-parameter -Werror -Isrc/_native tests/c/check_plugin.c \
      -o "$scratch/check"
    ASAN_OPTIONS=detect_leaks=1 "$scratch/check"
  done
}

# Only our code is instrumented. Of librdkafka and CPython, the sanitizers see the allocations, copies and locks.
instrumented() { # RUNTIME FLAGS [LIBRARY]
  echo "== the extension: $2"
  mkdir "$scratch/$1"
  git ls-files -co --exclude-standard -z | xargs -0 cp --parents -t "$scratch/$1"
  cd "$scratch/$1"
  CFLAGS="$2 -fwrapv" "$bin/pip" install --quiet --no-deps --target built .
  python=(env "LD_PRELOAD=$(cc -print-file-name="lib$1.so") $(cc -print-file-name=libstdc++.so) ${3:-}")
  python+=(PYTHONPATH=built PYTHONMALLOC=malloc "$bin/python")
}

addresses() {
  instrumented asan "${sanitize[*]}"
  "${python[@]}" -m tests.c.stress
  "${python[@]}" -m pytest -q --capture=sys tests/strategies tests/producer/test_{differential,plugin}.py \
    -k "not java_examples and not balances"
}

threads() {
  cc -O1 -shared -fPIC -Wall -Werror tests/c/c11_threads.c -o "$scratch/c11_threads.so"
  instrumented tsan -fsanitize=thread "$scratch/c11_threads.so"
  # librdkafka frees by atomic counts that the sanitizer cannot see, so it checks only our own reads and writes.
  TSAN_OPTIONS="halt_on_error=1 ignore_interceptors_accesses=1" "${python[@]}" -m tests.c.stress
}

for part in ${@:-kernels memcheck plugin addresses threads}; do
  ("$part")
done
