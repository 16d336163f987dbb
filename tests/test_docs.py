"""Runs the Python examples of each page, top to bottom, with a cluster of ours as localhost:9092."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from partitioners import testing

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ON_THE_REAL_BROKER = {
    "clients.md",
    "consumer.md",
    "failures.md",
    "moving-keys.md",
    "kafka-to-kafka.md",
    "offsets.md",
    "parking.md",
    "start.md",
    "stores.md",
}


def examples(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, request):
    with testing.cluster({"orders": 12}) as bootstrap_servers:
        if page.name in ON_THE_REAL_BROKER:
            bootstrap_servers = request.getfixturevalue("broker").bootstrap
        script = tmp_path / "page.py"
        script.write_text(examples(page).replace("localhost:9092", bootstrap_servers))
        done = subprocess.run(
            [sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=120
        )
    assert done.returncode == 0, done.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_architecture_names_real_files():
    text = (ROOT / "docs/development.md").read_text().split("### One record")[1].split("\n#")[0]
    found = {path.relative_to(path.parents[1]).as_posix() for path in ROOT.glob("src/*/*/*")}
    named = set(re.findall(r"`(\w+/\w+\.\w+)`", text))
    assert named
    assert named <= found
