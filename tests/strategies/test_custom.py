import pytest

from partitioners import ConfigError, Partitioner, create


class Vip(Partitioner):
    takes = ("vip",)

    @classmethod
    def check_settings(cls, settings):
        if "vip" not in settings:
            raise ConfigError("partitioner.vip is required")

    def partition(self, key, partitions):
        return 0 if key == self.settings["vip"].encode() else partitions - 1


class Length(Partitioner):
    order = "none"

    def __init__(self):
        self.records = []

    def partition(self, key, partitions, *, value=None, headers=None):
        self.records.append((key, value, headers))
        return len(key) % partitions


def length(key, partitions):
    return len(key) % partitions


@pytest.mark.parametrize("source", [length, Length, Length(), f"{__name__}:Length", f" {__name__} : length "])
def test_each_way_to_name_your_own(source):
    assert create({"partitioner": source}).partition("é", 12) == 2


def test_a_class_gets_its_topic_and_settings():
    vip = create(
        {"partitioner": Vip, "partitioner.vip": "acme", "partitioner.route.by": "prefix"}, topic="orders"
    )
    assert list(vip.partition_many(["acme:1", "globex:1"], 12)) == [0, 11]
    assert (vip.own.topic, vip.own.settings, vip.order) == ("orders", {"vip": "acme"}, "key")


def test_it_sees_the_serialized_record_and_shows_its_attributes():
    partitioner = create(Length)
    partitioner.partition(bytearray(b"k"), 3, value="v", headers={"h": "1"})
    assert partitioner.records == [(b"k", b"v", [("h", b"1")])]
    assert partitioner.order == "none"


def test_a_subclass_inherits_partition_many():
    assert list(Length().partition_many(["a", "bc"], 12)) == [1, 2]


def install(directory, monkeypatch, distribution, entry):
    metadata = directory / f"{distribution}-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(f"Name: {distribution}\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(f"[partitioners]\n{entry}\n")
    monkeypatch.syspath_prepend(directory)


def test_an_entry_point(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch, "one", f"by_length = {__name__}:Length\njava = {__name__}:Length")
    assert create("By_Length").partition("abc", 12) == 3
    assert create("java").partition("TT0124", 15) == 10
    install(tmp_path, monkeypatch, "two", f"by_length = {__name__}:length")
    with pytest.raises(ConfigError, match="installed twice"):
        create("by_length")


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (-1, ValueError),
        (12, ValueError),
        (2**32, ValueError),
        (None, TypeError),
        (1.0, TypeError),
        (True, TypeError),
    ],
)
def test_a_wrong_answer_is_refused(answer, error):
    with pytest.raises(error, match=r"the partitioner .*<lambda>"):
        create(lambda key, partitions: answer).partition("k", 12)


class Empty(Partitioner):
    pass


class Misordered(Length):
    order = "total"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"partitioner": Vip}, "partitioner.vip is required"),
        ({"partitioner": Vip, "partitioner.vips": "a"}, "Did you mean 'partitioner.vip'"),
        ({"partitioner": Empty}, "must define partition"),
        ({"partitioner": Misordered}, "order must be one of"),
        ({"partitioner": dict}, "must subclass"),
        ({"partitioner": lambda key, all_partitions, available: 0}, r"\(key, partitions\)"),
        ({"partitioner": "nowhere:Class"}, "cannot import 'nowhere:Class'"),
        ({"partitioner": "os:sep"}, "must be a name"),
    ],
)
def test_a_bad_partitioner_is_refused_at_once(settings, message):
    with pytest.raises(ConfigError, match=message):
        create(settings)


def test_a_strategy_is_set_up_exactly_once():
    java = create("java")
    with pytest.raises(RuntimeError, match="only once"):
        java.__init__()
    with pytest.raises(RuntimeError, match="not set up"):
        type(java).__new__(type(java)).partition("k", 12)


def test_an_inherited_partition_many_checks_each_answer():
    class Beyond(Partitioner):
        def partition(self, key, partitions):
            return partitions

    with pytest.raises(ValueError, match="Beyond returned 12"):
        Beyond().partition_many(["a"], 12)
