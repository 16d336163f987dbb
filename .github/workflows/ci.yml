name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, python: "3.11" }
          - { os: ubuntu-24.04-arm, python: "3.14" }
    steps:
      - uses: actions/checkout@v5
        # tests/upgrade builds the first release from the history.
        with: { persist-credentials: false, fetch-depth: 0 }
      - uses: actions/setup-python@v6
        with: { python-version: "${{ matrix.python }}" }
      - uses: actions/setup-java@v5
        with: { distribution: temurin, java-version: 17 }
      - uses: actions/setup-go@v6
        with: { go-version-file: tests/go/go.mod, cache-dependency-path: tests/go/go.sum }
      - run: bash .ci/run
      - uses: actions/upload-artifact@v4
        with: { name: "benchmarks-${{ matrix.os }}", path: build/benchmarks.json }

  wheels:
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - uses: actions/setup-python@v6
        with: { python-version: "3.13" }
      - run: pipx run cibuildwheel --output-dir dist
      - uses: actions/upload-artifact@v4
        with: { name: "dist-${{ matrix.os }}", path: dist }

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - run: pipx run build --sdist
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: test -f "dist/kafka_partitioners-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@v4
        with: { name: dist-source, path: dist }

  publish:
    if: github.ref_type == 'tag'
    needs: [test, wheels, sdist]
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with: { pattern: dist-*, path: dist, merge-multiple: true }
      - uses: pypa/gh-action-pypi-publish@release/v1
