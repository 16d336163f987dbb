#!/usr/bin/env bash
# Installs the package into new environments, from a wheel built from the sdist and from a git URL, and uses
# each outside the checkout. Arguments choose Pythons, as in `3.11 3.14t`, and the default is that of .venv.
set -euo pipefail
checkout=$PWD
bin=$checkout/.venv/bin
unset PYTHONPATH PYTHON_GIL
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

find_python() { # VERSION
  if "python$1" -c '' 2>/dev/null; then
    command -v "python$1"
    return
  fi
  local home=$checkout/build/pythons/$1 package=python
  if [ ! -x "$home/bin/python" ]; then
    command -v micromamba >/dev/null || { echo "Put python$1 on PATH, or micromamba to fetch it" >&2; exit 1; }
    [[ $1 != *t ]] || package=python-freethreading
    micromamba create --quiet --yes --prefix "$home" --override-channels --channel conda-forge \
      "$package=${1%t}" >&2 || { echo "conda-forge could not give Python $1. Put python$1 on PATH" >&2; exit 1; }
  fi
  echo "$home/bin/python"
}

env_pip() { "$bin/pip" --python env/bin/python --quiet "$@"; }

use() {
  env/bin/python -m partitioners.quickstart | grep 'Sent 240 records'
  env/bin/python "$checkout/tests/use_installed.py"
  local status=0
  env/bin/partitioners 2>refusal || status=$?
  test $status = 2
  grep 'needs its extra' refusal
}

# With no GIL, these are real races.
use_from_threads() {
  env_pip install pytest pytest-timeout hypothesis
  cp -r "$checkout/tests" "$checkout/pyproject.toml" .
  env/bin/python -m pytest -q tests/strategies/test_sharing.py
  env/bin/python -m tests.c.stress
  rm -r tests pyproject.toml
}

check() { # PYTHON
  echo "== $("$1" -VV), from a wheel"
  "$1" -m venv --clear --without-pip env
  rm -rf wheel
  env_pip wheel --no-deps --wheel-dir wheel dist/*.tar.gz
  env_pip install wheel/*.whl
  use
  if [[ $("$1" -VV) == *free-threading* ]]; then use_from_threads; fi
  echo "== and from a git URL"
  "$1" -m venv --clear --without-pip env
  env_pip install "git+file://$checkout"
  use
}

"$bin/python" -m build --sdist --outdir dist "$checkout" >build.log 2>&1 || { cat build.log; exit 1; }
(($#)) || check "$bin/python"
for version in "$@"; do
  python=$(find_python "$version")
  check "$python"
done
