"""The files of monitoring/, against promtool and against a Prometheus that scrapes the example."""

import contextlib
import json
import re
import socket
import sys
import uuid
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml

from partitioners.metrics.figures import FIGURES, STATES
from tests.support.broker import wait_until
from tests.support.child import ROOT, Child
from tests.support.scraping import Scrape, program, promtool

MONITORING = ROOT / "monitoring"
NAMES = {figure.prometheus_name for figure in FIGURES}
RULES = [
    rule
    for group in yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"]
    for rule in group["rules"]
]
DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
JOBS = {"through-prometheus-client": [], "through-opentelemetry": ["--opentelemetry"]}


def test_each_alert_fires_and_stays_quiet():
    promtool("test", "rules", MONITORING / "alerts.test.yml")
    tests = yaml.safe_load((MONITORING / "alerts.test.yml").read_text())["tests"]
    cases = {
        (case["alertname"], bool(case["exp_alerts"])) for test in tests for case in test["alert_rule_test"]
    }
    assert cases == {(rule["alert"], fires) for rule in RULES if "alert" in rule for fires in (True, False)}


def test_the_rules_and_the_manual_name_what_is_exported():
    queries, manual = " ".join(rule["expr"] for rule in RULES), (ROOT / "docs/monitoring.md").read_text()
    assert set(re.findall(r"(?<!:)partitioners_\w+", queries)) <= NAMES
    assert set("|".join(re.findall(r'state=~?"(.*?)"', queries)).split("|")) <= set(STATES)
    assert set(re.findall(r"^\| `(partitioners_\w+)`", manual, re.MULTILINE)) == NAMES
    assert set(re.findall(r"`(Partitioners\w+)`", manual)) == {r["alert"] for r in RULES if "alert" in r}


def test_every_state_of_a_consumer_is_exported():
    table = (ROOT / "docs/health.md").read_text().split("## Health")[1].split("\n## ")[0]
    assert {*re.findall(r'`"(\w+)"`', table), "new", "failed"} == set(STATES)


def get(address):
    with build_opener(ProxyHandler({})).open(address, timeout=30) as reply:
        return reply.read()


class Prometheus:
    def __init__(self, stack, directory, targets):
        config = yaml.safe_load((MONITORING / "prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(MONITORING / name) for name in config["rule_files"]]
        for job in config["scrape_configs"]:
            job["static_configs"] = [{"targets": [targets[job["job_name"]]]}]
        (directory / "config.yml").write_text(yaml.safe_dump(config))
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._address = f"127.0.0.1:{free.getsockname()[1]}"
        line = [program("prometheus"), "--config.file=config.yml", f"--web.listen-address={self._address}"]
        log = directory / "prometheus.log"
        child = stack.enter_context(
            Child(
                [*line, "--storage.tsdb.path=data"],
                cwd=directory,
                stderr=stack.enter_context(log.open("w")),
                explain=log.read_text,
            )
        )
        wait_until(lambda: child.check_alive() or "ready to receive web requests" in log.read_text(), 60)

    def ask(self, path, **parameters):
        return json.loads(get(f"http://{self._address}/api/v1/{path}?{urlencode(parameters)}"))["data"]

    def query(self, text):
        return self.ask("query", query=text)["result"]


def start_example(stack, broker, topic, directory, options):
    printed = directory / topic
    line = [
        sys.executable,
        ROOT / "examples/monitored_service.py",
        broker.bootstrap,
        topic,
        "--port=0",
        *options,
    ]
    child = stack.enter_context(Child(line, stdout=stack.enter_context(printed.open("w"))))
    return lambda: wait_until(lambda: child.check_alive() or printed.read_text(), 60).split("/")[2]


@pytest.fixture
def watched(broker, tmp_path):
    """Yields Prometheus, and each job's topic and address."""
    program("prometheus")
    topics = {job: f"demo-{uuid.uuid4().hex[:12]}" for job in JOBS}
    with contextlib.ExitStack() as stack:
        started = {job: start_example(stack, broker, topics[job], tmp_path, JOBS[job]) for job in JOBS}
        targets = {job: address() for job, address in started.items()}
        yield Prometheus(stack, tmp_path, targets), topics, targets


def test_every_query_of_the_dashboard_returns_data(watched):
    prometheus, topics, targets = watched
    for job, topic in topics.items():
        chosen = {"job": job, "topic": topic, "group": f"{topic}-billing"}

        def filled(query, values=chosen | {"__rate_interval": "1m"}):
            return re.sub(r"\$(\w+)", lambda found: values[found[1]], query)

        for panel in DASHBOARD["panels"]:
            for target in panel.get("targets", ()):
                query = filled(target["expr"])
                [first, *_] = wait_until(lambda query=query: prometheus.query(query), 60, query, 0.2)
                assert first["value"][1] != "NaN", query
                assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= set(first["metric"]), query
        for variable in DASHBOARD["templating"]["list"][1:]:
            series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", filled(variable["query"])).groups()
            assert chosen[variable["name"]] in prometheus.ask(f"label/{label}/values", **{"match[]": series})

        page = Scrape(get(f"http://{targets[job]}/metrics"))
        assert {sample.name for sample in page.samples if sample.name.startswith("partitioners_")} == NAMES
        promtool("check", "metrics", page=page.text)

    def rules():
        return [rule for group in prometheus.ask("rules")["groups"] for rule in group["rules"]]

    wait_until(lambda: {rule["health"] for rule in rules()} == {"ok"})
    assert [rule["name"] for rule in rules() if rule.get("state") == "firing"] == []
