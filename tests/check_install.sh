#!/usr/bin/env bash
# Installs the package both ways into new environments, and runs the quick start outside the checkout.
set -euo pipefail
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"$checkout/.venv/bin/python" -m build --outdir dist "$checkout" >build.log 2>&1 || { cat build.log; exit 1; }
for source in "$scratch"/dist/*.whl "git+file://$checkout"; do
  "$checkout/.venv/bin/python" -m venv --clear --without-pip env
  "$checkout/.venv/bin/pip" --python env/bin/python install --quiet "$source"
  env/bin/python -m partitioners.quickstart | grep 'Sent 240 records'
  status=0
  env/bin/partitioners 2>refusal || status=$?
  test $status = 2
  grep 'needs its extra' refusal
done
