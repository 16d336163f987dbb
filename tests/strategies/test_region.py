import pytest
from hypothesis import given
from hypothesis import strategies as st

from partitioners import ConfigError, create
from tests.support.traffic import moved

KEYS = [f"{name}:{number}" for name in ("BJ", "SH", "GZ") for number in range(300)]


def region(regions, **more):
    return create({"partitioner": " Region ", "partitioner.regions": regions, **more})


def owned(partitioner, name, partitions):
    return set(partitioner.partition_many([f"{name}:{number}" for number in range(1000)], partitions))


@pytest.mark.parametrize(
    "regions",
    [
        " *=7-11 ;SH = 4 - 6; BJ=3,0-2 ; ",
        "BJ=0-3; SH=4-6; *",
        "BJ=0-3\r\nSH=4-6\r\n\r\n*\r\n",
        "BJ=0,1,2,3, SH=4-6, *",
        "BJ=0–3；SH=4-6；*",
        "hex:424a=0-3; SH=4-6; *",
        '{"BJ": "0-3", "SH": [4, 5, 6], "*": null}',
        {"BJ": range(4), b"SH": [4, "5-6"], "*": None},
        "\ufeffBJ=0-3; SH=4-6; *",
        {"BJ ": "0-3", "SH": "4-6", " * ": None},
        ["BJ=0-3", "SH=4-6", "*"],
    ],
)
def test_each_way_to_write_it(regions):
    assert region(regions).partition_many(KEYS, 12) == region("BJ=0-3; SH=4-6; *=7-11").partition_many(
        KEYS, 12
    )


def test_each_region_has_its_partitions():
    partitioner = region("BJ=0-3; TJ=0-3; SH=4-6; *")
    found = [owned(partitioner, name, 9) for name in ("BJ", "TJ", "SH", "bj")]
    assert found == [{0, 1, 2, 3}, {0, 1, 2, 3}, {4, 5, 6}, {7, 8}]


@pytest.mark.parametrize("regions", ["BJ=35%; SH=25%; *=40%", "SH=25 %; BJ=35,0%; *"])
def test_shares(regions):
    assert [len(owned(region(regions), name, 20)) for name in ("BJ", "SH", "GZ")] == [7, 5, 8]


@given(
    st.lists(st.integers(0, 30), min_size=2, max_size=3), st.integers(4, 30), st.integers(1, 9), st.randoms()
)
def test_growth_takes_no_partition_from_a_region_and_entry_order_does_not_matter(shares, count, more, random):
    entries = [f"{name}={share}%" for name, share in zip(("BJ", "SH", "TJ"), shares, strict=False)] + ["*"]
    partitioner = region(entries)
    before, after = partitioner.partition_many(KEYS, count), partitioner.partition_many(KEYS, count + more)
    assert all(new >= count for _, new in moved(before, after))
    assert not owned(partitioner, "BJ", count) & owned(partitioner, "SH", count + more)
    assert region(random.sample(entries, len(entries))).partition_many(KEYS, count) == before


def test_the_region_and_the_hashed_field_are_separate():
    partitioner = region(
        "BJ=0-3; *", **{"partitioner.region.from": "header:r", "partitioner.route.by": "prefix"}
    )
    assert partitioner.order == "subkey"
    [only] = {partitioner.partition(f"user:{number}", 12, headers={"r": "BJ"}) for number in range(50)}
    assert only < 4
    with pytest.raises(ValueError, match="lacks the field header:r"):
        partitioner.partition("user:1", 12)


def test_keyless_records_go_round_their_own_region():
    partitioner = region("BJ=0-1; *=2-3", **{"partitioner.region.from": "header:r"})
    found = [partitioner.partition(None, 12, value=bytes(20_000), headers=h) for h in [{"r": "BJ"}, None] * 4]
    assert (set(found[::2]), set(found[1::2])) == ({0, 1}, {2, 3})


@pytest.mark.parametrize(("key", "message"), [("GZ:1", "the region b'GZ'"), (None, "no region")])
def test_with_no_star_another_region_is_an_error(key, message):
    with pytest.raises(ValueError, match=message):
        region("BJ=0-3").partition(key, 12)


@pytest.mark.parametrize(
    ("regions", "message"),
    [
        (None, "needs partitioner.regions"),
        ("BJ=0; hex:424a=1", "'hex:424a=1' gives a name twice"),
        ('{"BJ": 0, "BJ": 1}', "gives a name twice"),
        ("BJ=3-0", "'BJ=3-0' has a reversed range"),
        ("BJ=0-99999999999", "'BJ=0-99999999999' is beyond the limit"),
        ({"BJ": range(10**12)}, "beyond the limit"),
        ("BJ,SH=0-3; *", "may not name what it seems"),
        ("[BJ=0-3; *=4-11]", "may not name what it seems"),
        ("'BJ'=0-3", "may not name what it seems"),
        ("BJ=-1", "'BJ=-1'"),
        ("BJ=1,1", "partition 1 twice"),
        ("BJ=0-3; SH=3-6", "'SH=3-6' shares partition 3 with 'BJ=0-3'"),
        ("BJ", "'BJ' needs partitions"),
        ("BJ=0 SH=1", "not NAME=VALUE"),
        ("BJ=35%; SH=25%", "'BJ=35%; SH=25%' add up to 60%"),
        ("BJ=100%; *", "add up to 100%"),
        ("BJ=35%; SH=4-6", "'SH=4-6' is not a share"),
        ("BJ=NaN%; *", "'BJ=NaN%'"),
        ({"BJ": 0.35}, "'BJ=0.35'"),
        ({False: "0-3"}, "must be text"),
        ({86: "0-3"}, "must be text"),
        pytest.param(";".join(f"r{n}=0" for n in range(50_001)), "more than 50,000 entries", id="too many"),
    ],
)
def test_a_bad_entry_is_quoted_at_once(regions, message):
    with pytest.raises(ConfigError, match=message):
        region(regions)


@pytest.mark.parametrize(
    ("regions", "partitions", "message"),
    [
        ("BJ=0-3; SH=4-12", 12, "'SH=4-12' names partition 12"),
        ("BJ=0-11; *", 12, "left with none"),
        ("BJ=50%; SH=25%; *", 2, "3 regions"),
        ("*", 10**9, "at most 50,000"),
    ],
)
def test_regions_that_do_not_fit_the_topic(regions, partitions, message):
    with pytest.raises(ConfigError, match=message):
        region(regions).partition("BJ:1", partitions)
