"""Reads exported metrics as their consumers do."""

import shutil
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families


class Scrape:
    """One page of Prometheus's text format. Names are given without `partitioners_`."""

    def __init__(self, page):
        self.text = page.decode()
        self.samples = [
            each for family in text_string_to_metric_families(self.text) for each in family.samples
        ]

    def by(self, label, name, **labels):
        found = {}
        for sample in self.samples:
            if sample.name == f"partitioners_{name}" and labels.items() <= sample.labels.items():
                value = sample.labels.get(label)
                found[value] = found.get(value, 0) + sample.value
        return found

    def total(self, name, **labels):
        """None if there is no such series."""
        return self.by(None, name, **labels).get(None)


def program(name):
    return shutil.which(name) or pytest.skip(f"it needs {name}, from Debian's prometheus package")


def promtool(*arguments, page=None):
    line = [program("promtool"), *arguments]
    done = subprocess.run(line, input=page, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
