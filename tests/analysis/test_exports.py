"""What Kafka's clients, databases and spreadsheets write is read, or refused with a cure that works."""

import datetime
import io
import json
import sys
import zipfile
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from partitioners.analysis import count_file
from partitioners.cli.commands import run

RIGHT = {b"acme": 6, b"globex": 3, b"007": 1}
COUNTED = [(key.decode(), count) for key, count in RIGHT.items()]
KEYS = [key for key, count in COUNTED for _ in range(count)]
OBJECTS = [{"tenant": key, "records": count} for key, count in COUNTED]
VALUE = '{"id":7,"note":"a b: c|d","at":{"x":[1,2]}}'
NAMED = {"column": "tenant", "count_column": "records"}
FIRST = {"column": "1"}
NUMBERED = {"column": "1", "count_column": "2"}
PROCESSED = "Processed a total of 10 messages\n"


def each(form):
    return "".join(form.replace("KEY", key) + "\n" for key in KEYS)


def table(form, header="tenant,records\n"):
    return header + "".join(form.format(*row) + "\n" for row in COUNTED)


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def as_parquet(**columns):
    parquet.write_table(pa.table(columns), saved := io.BytesIO())
    return saved.getvalue()


def read(content, **options):
    content = content.encode() if isinstance(content, str) else content
    with count_file(io.BytesIO(content) if isinstance(content, bytes) else content, **options) as counts:
        return dict(counts.top(100)) | ({None: counts.keyless} if counts.keyless else {})


CSV = table("{},{}")
SHEET = [("tenant", "records"), *COUNTED]
LABELS = "CreateTime:1798756968245\tPartition:0\tOffset:5\ta:1,b:2\t"
READ = {
    "console, JSON": (each(f"KEY\t{VALUE}") + PROCESSED, FIRST),
    "console, commas": (each("KEY\t0,paid"), FIRST),
    "console, quotes": (each('KEY\t"paid" by card'), FIRST),
    "console, an open quote": (each('KEY\t"paid'), FIRST),
    "console, tabs in a value": (each("KEY\tx").replace("007\t", "007\ta\tb\t"), FIRST),
    "console, labels": (each(f"{LABELS}KEY\t{VALUE}"), {"column": "5"}),
    "console, bars": (each(f"CreateTime:17|KEY|{VALUE}"), {"column": "2"}),
    "console, commas and JSON": (each(f"KEY,{VALUE}"), FIRST),
    "console, only keys": (each("KEY") + PROCESSED, {}),
    "console, a warning": ("[2026-05-01 07:00:00,123] WARN [Consumer] slow\n" + each("KEY"), {}),
    "console, only values": (each('{"id":"KEY"}') + PROCESSED, {"column": "id"}),
    "kcat, spaces": (each(f"KEY {VALUE}") + "% Reached end of topic t [0] at offset 10: exiting\n", FIRST),
    "kcat, no -C": ("% Auto-selecting Consumer mode (use -P or -C to override)\n" + each("KEY\tx"), FIRST),
    "a tab within quotes": (each('KEY,"a\tb"'), FIRST),
    "uniq -c": (table("{1:7} {0}", ""), {"column": "2", "count_column": "1"}),
    "JSON array": (json.dumps(OBJECTS), NAMED),
    "ConvertTo-Json": (json.dumps(OBJECTS, indent=4).replace("\n", "\r\n").encode("utf-16"), NAMED),
    "JSON array of keys": (json.dumps(KEYS, indent=1), {}),
    "JSON array of rows": (json.dumps(COUNTED), NUMBERED),
    "jq": ("\n".join(json.dumps(one, indent=2) for one in OBJECTS), NAMED),
    "nested JSON": (each('{"a": {"it\'s id": "KEY"}}'), {"column": "a.it's id"}),
    "a dot in a JSON name": (each('{"a.b/~*": "KEY"}'), {"column": "a.b/~*"}),
    "nested Parquet": (as_parquet(a=[{'"id': key} for key in KEYS]), {"column": 'a."id'}),
    "psql -A": (table("{}|{}", "tenant|records\n") + "(3 rows)\n", NAMED),
    "Athena": (table('"{}","{}"', '"tenant","records"\n'), NAMED),
    "an array in CSV": (each('"KEY","{a,b}"'), FIRST),
    "Hive": (table("{}\x01{}", ""), NUMBERED),
    "joined parts": (CSV.replace("007", "tenant,records\n007"), NAMED),
    "joined parts, each with a BOM": ("\ufeff" + CSV.replace("007", "\ufefftenant,records\n007"), NAMED),
    "Export-Csv": (table('"{}","{}"', '#TYPE Selected.Row\n"tenant","records"\n'), NAMED),
    "Out-File": (each("KEY\r").encode("utf-16"), {}),
    "a BOM beats the option": (CSV.encode("utf-16"), NAMED | {"encoding": "cp1252"}),
    "one column": (each("KEY"), FIRST),
    "UTF-32, big-endian": (("\ufeff" + each("KEY")).encode("utf-32-be"), {}),
    "COPY in a dump": (table("{}\t{}", "") + "\\.\n", NUMBERED),
    "decimal counts": (
        as_parquet(tenant=[*map(bytes.decode, RIGHT)], records=[Decimal(f"{n}.000") for n in RIGHT.values()]),
        NAMED,
    ),
    "workbook": (workbook(notes=[["Read me"]], data=[["Report"], [], *SHEET]), NAMED),
    "workbook, no header": (workbook(data=COUNTED), NUMBERED),
}
PSQL = " tenant | records \n--------+---------\n" + table(" {:6} | {:7}", "") + "(3 rows)\n\n"
BOX = "+--------+---------+\n"
SCREENS = {
    "psql": PSQL,
    "psql, one column": " tenant \n--------\n" + each(" KEY") + "(10 rows)\n",
    "mysql": table("| {:6} | {:7} |", f"{BOX}| tenant | records |\n{BOX}") + BOX,
    "Spark": table("|{:>8}|{:9}|", f"{BOX}|  tenant|  records|\n{BOX}") + BOX,
    "sqlite, box": table(
        "│ {:6} │ {:<7} │", "┌────────┬─────────┐\n│ tenant │ records │\n├────────┼─────────┤\n"
    ),
    "psql -x": each("-[ RECORD 1 ]---\ntenant | KEY"),
    "Format-Table": table("{:6} {:7}", "\ntenant records\n------ -------\n"),
    "Markdown": table("| {} | {} |", "| tenant | records |\n|:---|---:|\n"),
}
# A file, the options that fail, the words of the cure, and the options that follow it.
CURED = {
    "console": (each(f"KEY\t{VALUE}"), {}, "--column", FIRST),
    "kcat -J": (each('{"topic":"t","key":"KEY"}'), {}, "--column", {"column": "key"}),
    "kcat -K:": (each(f"KEY:{VALUE}"), FIRST, "--separator", FIRST | {"separator": ":"}),
    "kcat -K:, commas": (each("KEY:0,paid"), FIRST, "--separator", FIRST | {"separator": ":"}),
    "two separators": (each("KEY|0,paid"), FIRST, "--separator", FIRST | {"separator": "|"}),
    "a rare separator": (each("KEY=0,paid"), FIRST, "--separator", FIRST | {"separator": "="}),
    "kcat's timestamp": (each("1798756968245 KEY"), {}, "has columns", {"column": "2"}),
    "uniq -c, uncounted": (
        table("{1:7} {0}", ""),
        {"column": "2"},
        "--count-column 1",
        {"column": "2", "count_column": "1"},
    ),
    "a dash": (each("KEY - hello, world"), FIRST, "--separator", FIRST | {"separator": " - "}),
    "a bare dash": (each("KEY-hello, world"), FIRST, "--separator", FIRST | {"separator": "-"}),
    "one quoted cell": ("id\n" + each("KEY").replace("007", '"007"'), {}, "--column NAME", {"column": "id"}),
    "a long separator": (each(f"KEY ==> {VALUE}"), {}, "--separator", FIRST | {"separator": " ==> "}),
    "a padded separator": (each("KEY | paid"), FIRST, "whole --separator", FIRST | {"separator": " | "}),
    "a timestamp": (each("CreateTime:17\tKEY\tx"), FIRST, "key's number", {"column": "2"}),
    "a timestamp, colons": (
        each("CreateTime:17:KEY:x"),
        {"column": "2", "separator": ":"},
        "key's number",
        {"column": "3", "separator": ":"},
    ),
    "uniq -c": (
        table("{1:7} {0}", ""),
        {},
        "--column 2 --count-column 1",
        {"column": "2", "count_column": "1"},
    ),
    "uniq -c, by 1": (table("{1:7} {0}", ""), FIRST, "--column 2", {"column": "2", "count_column": "1"}),
    "a quote in TSV": (
        "k\tv\n" + each('KEY\t"a" b'),
        {"column": "k"},
        "--verbatim",
        {"column": "k", "verbatim": True},
    ),
    "counted words": (table("{} {}", ""), {}, "has columns", NUMBERED),
    "CSV": (CSV, {}, "--column", NAMED),
    "a header by number": (CSV, FIRST, "--column a name", NAMED),
    "jq without -r": (each('"KEY"'), {}, "--column NAME or 1", FIRST),
    "cp1252": (
        table("{};ü;{}", "tenant;x;records\n").encode("cp1252"),
        NAMED,
        "--encoding",
        NAMED | {"encoding": "cp1252"},
    ),
    "two sheets": (
        workbook(May=SHEET[:2], June=SHEET),
        NAMED,
        "--sheet one of 'May'",
        NAMED | {"sheet": "june"},
    ),
}


@pytest.mark.parametrize("form", READ)
def test_an_export_is_read(form):
    content, options = READ[form]
    assert read(content, **options) == RIGHT


@pytest.mark.parametrize("form", CURED)
def test_the_cure_works(form):
    content, options, cure, cured = CURED[form]
    with pytest.raises(ValueError, match=cure):
        read(content, **options)
    assert read(content, **cured) == RIGHT


@pytest.mark.parametrize("options", [{}, FIRST, {"column": "tenant"}], ids=["lines", "number", "name"])
@pytest.mark.parametrize("form", SCREENS)
def test_a_table_for_a_screen_is_refused(form, options):
    with pytest.raises(ValueError, match="Export CSV"):
        read(SCREENS[form], **options)


@pytest.mark.parametrize("key", [" acme", "eu|acme", '{"id":1}', '"acme"', "\\N", "---", "1.2E+11"])
def test_verbatim_keeps_a_key_that_looks_like_something_else(key):
    assert read(f"{key}\n{key}\n", verbatim=True) == {key.encode(): 2}


@pytest.mark.parametrize(
    "key", ["eu:acme", "New York", "221 Baker St", "order 7", "Total", "null", "{user}:1", "[1]"]
)
def test_a_plain_key_needs_no_option(key):
    assert read(f"{key}\n" * 3) == {key.encode(): 3}


@pytest.mark.parametrize("separator", ["\t", ":", ",", " "])
def test_a_key_of_json_keeps_its_bytes(separator):
    assert read(f"{VALUE}{separator}{VALUE}\n", column="1", separator=separator) == {VALUE.encode(): 1}


def test_records_with_no_key():
    assert read("a:x\n:y\n", column="1", separator=":") == {b"a": 1, None: 1}
    assert read("a\t6\n\\N\t40\n", **NUMBERED) == {b"a": 6, None: 40}
    assert read("a 6\nnull 4\n", **NUMBERED) == {b"a": 6, b"null": 4}
    assert read("a\n\\N\n") == {b"a": 1, None: 1}
    assert read('[null, "a"]') == {b"a": 1, None: 1}
    assert read('{"x": 1}\n' * 300 + '{"id": "a"}\n', column="id") == {b"a": 1, None: 300}
    assert read('{"id": "a"}\n{"id": "-"}\n', column="id", null="-") == {b"a": 1, None: 1}
    assert read(as_parquet(id=["a", "-"]), column="id", null="-") == {b"a": 1, None: 1}


@pytest.mark.parametrize(("start", "column", "word"), [("", "1", "null"), ("key\tv\n", "key", "NULL")])
def test_a_word_for_null_is_asked_about_wherever_it_comes(start, column, word):
    content = start + "a\tx\n" * 500 + f"{word}\tx\n"
    with pytest.raises(ValueError, match=f"--null {word}"):
        read(content, column=column)
    assert read(content, column=column, null=word) == {b"a": 500, None: 1}
    assert read(content, column=column, null="") == {b"a": 500, word.encode(): 1}


@pytest.mark.parametrize(
    ("cells", "counts"),
    [
        (["1,234,567", "28,978"], [1234567, 28978]),
        (["1.000", *["0"] * 500, "1.234.567"], [1000, 1234567]),
        (["1\u202f234", "1'234", "12,34,567"], [1234, 1234, 1234567]),
        (["1.2E+06", "1e+05"], [1200000, 100000]),
        (["6.000E+03", "2"], [6000, 2]),
        (["1,2E+06", "6,00"], [1200000, 6]),
        (["6.000000", "3.000"], [6, 3]),
    ],
)
def test_counts_with_one_reading(cells, counts):
    content = "tenant;records\n" + "".join(f"k{at};{cell}\n" for at, cell in enumerate(cells))
    assert sorted(read(content, **NAMED).values()) == sorted(counts)


@pytest.mark.parametrize(("mark", "count"), [(".", 2), (",", 2000)])
def test_the_decimal_mark_settles_a_count(mark, count):
    assert read("a;2.000\n", decimal_mark=mark, **NUMBERED) == {b"a": count}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CSV + "Grand Total,10\n", NAMED, "a total"),
        (CSV + "Total,10\n", {"column": "tenant"}, "a total"),
        (CSV + "Yhteensä,10\n", NAMED, "a total"),
        (CSV + ",10\n", NAMED, "a total"),
        (CSV.replace("acme", ",10\nacme"), NAMED, "a total"),
        (CSV.replace("acme", "All tenants,10\nacme"), NAMED, "a total"),
        (CSV.replace("007", "EU Total,9\n007"), NAMED, "a total"),
        (CSV + 'x,"1,000,000"\nYhteensä,"1,000,010"\n', NAMED, "a total"),
        (CSV + "(blank),4\n", NAMED, r"--null '\(blank\)'"),
        ("tenant  records\nacme    6\n", NAMED, "Export CSV"),
        ("SQL> select\n  2 tenant\n  3 from t;\nTENANT\n------\n" + each("KEY"), {}, "Export CSV"),
        (json.dumps(dict(COUNTED), indent=1), {}, "has columns"),
        (table("{1:7} {0}\tpaid", ""), {"column": "2", "count_column": "1"}, "only the keys"),
        (CSV.replace("acme", "Gesamtergebnis,10\nacme"), NAMED, "a total"),
        (workbook(data=[*SHEET, ("Total", 10)]), NAMED, "a total"),
        (CSV + "x,2.5\n", NAMED, "2.5.* whole number"),
        (table("{};{}", "") + "x;1,234,567\ny;1.234.567\n", NUMBERED, "whole number"),
        ("NO_HEADERS\ta\tx\nh:1\tb\tx\n", FIRST, "label"),
        ("EU\\\\ann\t6\n", NUMBERED, "escaped"),
        ("NO_HEADERS,a,x\nh:1,i:2,b,x\n", {"column": "2", "separator": ","}, "has headers"),
        ("[2026-05-01] WARN slow\n" + each(f"KEY\t{VALUE}"), FIRST, "WARN.*Remove it"),
        (each(" KEY"), {}, "padded"),
        (table("{0},x,{1}\n{0},,{1}", "tenant,note,records\n,,10\n"), NAMED, "a total"),
        ("a\nEU\\\\ann\n", {}, "escaped"),
        ("a\nEU\\\\ann\n", FIRST, "escaped"),
        (each("KEY") + "NULL\n", {}, "--null NULL"),
        (each("'KEY'"), {}, "Export CSV"),
        (each("tenant = KEY\n"), {}, "Export CSV"),
        ("id,x\n1.0,1\n,1\n,1\n2.0,1\n", {"column": "id"}, "float"),
        (table(" {:6} | {:7}", ""), NUMBERED, "padded"),
        ("tenant,records\n1.23457E+11,5\n", NAMED, "rounded"),
        ('a\t{\n  "id": 1\n}\n', {}, "has columns"),
        ('a\t{\n  "id": 1\n}\n', FIRST, "only the keys"),
        (json.dumps(OBJECTS)[:-30], NAMED, "JSON"),
        (as_parquet(id=[Decimal("1.50")]), {"column": "id"}, "exact text is lost"),
        (workbook(data=[["id"], [datetime.date(2026, 5, 1)]]), {"column": "id"}, '"2026-05-01.*exact text'),
        (workbook(data=[["id"], [12345678901234567]]), {"column": "id"}, "exact text is lost"),
        (workbook(data=SHEET)[:-50], NAMED, "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_what_would_be_misread_is_refused(content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


def test_a_key_is_no_total_for_having_half_the_records():
    assert read(CSV.replace("acme", "TotalEnergies,10\nacme"), **NAMED) == RIGHT | {b"TotalEnergies": 10}


def test_decimal_ids():
    ids = pa.array([Decimal(11), Decimal(700), None], pa.decimal128(38, 9))
    assert read(as_parquet(id=ids), column="id") == {b"11": 1, b"700": 1, None: 1}


def test_a_number_in_a_workbook_is_the_key_that_it_shows():
    book = openpyxl.load_workbook(io.BytesIO(workbook(data=[["id"], [7], [7.0]])))
    book["data"]["A2"].number_format = "000"
    book.save(saved := io.BytesIO())
    assert read(saved.getvalue(), column="id") == {b"007": 1, b"7": 1}


def test_merged_cells_matter_only_among_the_keys():
    rows = [["tenant", "id"], ["acme", 1], [None, 2], ["globex", 3]]
    book = openpyxl.load_workbook(io.BytesIO(workbook(data=[["Report"], *rows])))
    book["data"].merge_cells("A1:B1")
    book["data"].merge_cells("A3:A4")
    book.save(saved := io.BytesIO())
    assert read(saved.getvalue(), column="id") == {b"1": 1, b"2": 1, b"3": 1}
    with pytest.raises(ValueError, match="merged cells"):
        read(saved.getvalue(), column="tenant")


def test_a_workbook_past_the_limit_is_not_unpacked():
    with zipfile.ZipFile(saved := io.BytesIO(workbook(data=SHEET)), "a") as archive:
        archive.writestr("xl/large.xml", "")
        archive.getinfo("xl/large.xml").file_size = 1 << 30
    with pytest.raises(ValueError, match="256 MiB"):
        read(saved.getvalue(), **NAMED)


def test_a_folder_of_parquet(tmp_path):
    for key, count in COUNTED:
        (part := tmp_path / "it's [1]*" / f"tenant={key}").mkdir(parents=True)
        (part / "part-0").write_bytes(as_parquet(records=[count]))
        (part / ".part-0.crc").touch()
    (part.parent / "_SUCCESS").touch()
    assert read(part.parent, **NAMED) == RIGHT
    (part / "part-1.csv").touch()
    with pytest.raises(ValueError, match="only Parquet"):
        read(part.parent, **NAMED)
    (part.parent / "_delta_log").mkdir()
    with pytest.raises(ValueError, match="deleted rows"):
        read(part.parent, **NAMED)


def test_a_csv_of_one_column_has_no_header_if_its_first_line_comes_again(tmp_path):
    (path := tmp_path / "keys.csv").write_text(each("KEY"))
    assert read(path) == RIGHT
    path.write_text("tenant\n" + each("KEY"))
    with pytest.raises(ValueError, match="may be a header"):
        read(path)
    path.write_text("New York\nLos Angeles\n")
    assert read(path, **FIRST) == {b"New York": 1, b"Los Angeles": 1}


def test_the_options_of_the_command(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("é\t2.000\n-\t1\n".encode("cp1252"))))
    line = (
        "plan - -n 6 --json --column 1 --count-column 2 --separator TAB --null - --decimal-mark , --encoding"
    )
    assert run([*line.split(), "rot13"]) == 2
    assert "not an encoding" in capsys.readouterr().err
    assert run([*line.split(), " Windows-1252"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["records"], result["keyless"]) == (2000, 1)
