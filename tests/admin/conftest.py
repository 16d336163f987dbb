import pytest

from tests.admin.stage import CRC32, Stage


@pytest.fixture
def stage(broker):
    with Stage(broker) as made:
        yield made


@pytest.fixture
def managed(stage):
    """400 records that confluent-kafka placed, and that rule stored."""
    stage.fill()
    assert stage.apply(CRC32).status == "stored"
    return stage
