"""Files as people save them give the clean file's model, or a message that names the cause."""

import bz2
import gzip
import io
import lzma
import signal
import socket
import subprocess
import sys
import threading
import zipfile
from datetime import date

import duckdb
import numpy as np
import pandas as pd
import pytest
from support.command import as_text, edited, facts, homes, mapped, output, refusal, run, written
from xopen import xopen

import hoerl
from hoerl.io.source import Source, connect

ROWS = homes()
CLEAN = as_text(ROWS)
FIT = ("--target", "price", "--lam", "0.01")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def expected():
    frame = pd.read_csv(io.StringIO(CLEAN), parse_dates=["sold on"]).drop(columns="id")
    model = hoerl.Regressor(lam=0.01).fit(frame.drop(columns="price"), frame["price"])
    return [model.intercept_, *model.coef_]


def assert_model(found, expected):
    assert found["rows"] == 40
    np.testing.assert_allclose([found["intercept"], *found["coef"].values()], expected, rtol=1e-9)


def dated(pattern):
    return mapped(ROWS, "sold on", lambda cell: date.fromisoformat(cell).strftime(pattern))


def each_cell(pattern, rows=ROWS):
    return [[pattern.format(cell) for cell in row] for row in rows]


def zipped(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("homes.csv", data)
    return buffer.getvalue()


GROUPED = mapped(ROWS, "area", lambda cell: f"{float(cell):,}")
FORMS = {
    "clean": CLEAN,
    "tabs": as_text(ROWS, "\t"),
    "semicolons": as_text(ROWS, ";"),
    "bars": as_text(ROWS, "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": as_text(ROWS, end="\r\n"),
    "old mac": as_text(ROWS, end="\r"),
    "mixed line ends": as_text(ROWS[:9], end="\r\n") + as_text(ROWS[9:]),
    "no last line end": CLEAN.rstrip(),
    "header case": as_text([[f" {name.upper()} " for name in ROWS[0]], *ROWS[1:]]),
    "spaces": as_text(each_cell(" {}  ")),
    "no-break spaces": as_text(each_cell("{}\u00a0")),
    "quotes": as_text(each_cell('"{}"')),
    "spaces before quotes": as_text(each_cell('"{}"'), ", "),
    "empty rows": "\n" + as_text(ROWS[:5]) + "\n,,,,,,\n  \n" + as_text(ROWS[5:]) + ",,,,,,\n\n",
    "title": "Sales, 2024\nExported 2024-05-01\n\n" + CLEAN,
    "padded title": "Sales,,,,,,\n,,,,,,\n" + CLEAN,
    "excel's hint": "sep=;\n" + as_text(ROWS, ";"),
    "trailing separator": as_text(ROWS, end=",\n"),
    "trailing separator in rows": as_text(ROWS[:1]) + as_text(ROWS[1:], end=",\n"),
    "index": as_text([[str(k - 1) if k else "", *row] for k, row in enumerate(ROWS)]),
    "minus signs": as_text(mapped(ROWS, "change", lambda cell: cell.replace("-", "−"))),
    "decomposed accents": as_text(ROWS[:20]) + as_text(ROWS[20:]).replace("ü", "u\u0308"),
    "american dates": as_text(dated("%m/%d/%Y")),
    "european dates": as_text(dated("%d.%m.%Y")),
    "named months": as_text(dated("%d-%b-%y")),
    "times": as_text(dated("%Y-%m-%dT01:00:00+01:00")),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_text(form, expected, tmp_path):
    (tmp_path / "homes.csv").write_bytes(FORMS[form].encode())
    assert_model(facts("fit", "homes.csv", *FIT), expected)


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [(".gz", gzip.compress), (".bz2", bz2.compress), (".xz", lzma.compress), (".zip", zipped)],
)
def test_compressed(suffix, pack, expected, tmp_path):
    path = tmp_path / f"homes.csv{suffix}"
    path.write_bytes(pack(CLEAN.encode()))
    assert_model(facts("fit", path, *FIT), expected)
    path.write_bytes(path.read_bytes()[:-30])
    assert "Cannot read" in refusal("fit", path, *FIT)


@pytest.mark.parametrize("name", ["homes.parquet", "homes.csv.zst"])
def test_typed_and_zstandard(name, expected, tmp_path):
    duckdb.sql(f"COPY (FROM '{written(tmp_path / 'a.csv', ROWS)}') TO '{name}'")
    assert_model(facts("fit", name, *FIT), expected)


def test_zstandard_that_is_cut_short(tmp_path):
    with xopen(path := tmp_path / "a.csv.zst", "wt", threads=0) as file:
        file.write("x,price\n" + "1,2\n3,5\n" * 40_000)  # every block ends with a line
    path.write_bytes(path.read_bytes()[:-8])
    assert "Cannot read" in refusal("fit", path, *FIT)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv"])
def test_a_changed_digit_in_gzip(name, tmp_path):
    packed = gzip.compress(b"x,price\n" + b"1,2\n3,5\n" * 40_000 + b"7,9\n", compresslevel=0)
    (tmp_path / name).write_bytes(packed.replace(b"7,9\n", b"7,8\n"))
    assert "Cannot read" in refusal("fit", name, *FIT)


@pytest.mark.parametrize(("name", "pack"), [("a.bz2", bz2.compress), ("a.xz", lzma.compress)])
@pytest.mark.parametrize("rows", [20, 2000])
def test_a_damaged_stream_after_the_first(name, pack, rows, tmp_path):
    later = pack(as_text(homes(rows)[1:]).encode())
    (tmp_path / name).write_bytes(pack(CLEAN.encode()) + b"?" + later[1:])
    assert "damaged" in refusal("fit", name, *FIT)


def test_long_codes_are_not_rounded_together(tmp_path):
    rows = mapped(ROWS, "id", lambda cell: str(2**62 + int(cell[1:])))
    path = written(tmp_path / "a.csv", mapped(rows, "city", lambda cell: str(2**62 + len(cell))))
    words = ("fit", path, "--target", "city", "--loss", "logistic", "--lam", "1")
    assert "too many digits" in refusal(*words)
    found = facts(*words, "--categorical", "city")
    assert found["classes"] == [str(2**62 + length) for length in (4, 6, 8)]
    assert found["left_out"] == {"id": "identifier"}


def test_standard_input_of_a_real_process():
    words = [sys.executable, "-m", "hoerl", "fit", "-", *FIT]
    done = subprocess.run(words, input=FORMS["title"].encode(), capture_output=True, check=True)
    assert "city=Zürich" in done.stdout.decode()
    assert "40 used" in done.stdout.decode()


@pytest.mark.parametrize(
    ("data", "options", "hint"),
    [
        (as_text(ROWS, ";").replace(".", ",").encode(), ["--decimal", ","], "`--decimal ,`"),
        (as_text(GROUPED, ";").encode(), ["--thousands", ","], "`--thousands ,`"),
        (
            as_text(GROUPED, ";").translate(str.maketrans(".,", ",.")).encode(),
            ["--decimal", ",", "--thousands", "."],
            "--decimal ,",
        ),
        (CLEAN.encode("cp1252"), ["--encoding", "cp1252"], "--encoding"),
        (as_text(ROWS, "\t", "\r\n").encode("utf-16"), ["--encoding", "utf-16"], "--encoding"),
    ],
    ids=["decimal", "thousands", "both", "cp1252", "utf-16"],
)
def test_forms_that_need_an_option(data, options, hint, expected, tmp_path):
    (tmp_path / "homes.csv").write_bytes(data)
    assert hint in refusal("fit", "homes.csv", *FIT)
    assert_model(facts("fit", "homes.csv", *FIT, *options), expected)


@pytest.mark.parametrize("line", [2, 30, 400])
@pytest.mark.parametrize("cell", ["#DIV/0!", "12 kg", "inf", "1.2.3", "-"])
def test_a_stray_cell_is_named(cell, line, tmp_path):
    path = written(tmp_path / "a.csv", edited(homes(450), line, "area", cell))
    assert f"line {line}, column 'area': {cell!r}" in refusal(
        "fit", path, *FIT, "--missing", "drop"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            as_text([ROWS[0], ["", "", "", "m2", "", "%", "EUR"], *ROWS[1:]]),
            "line 2, column 'area'",
        ),
        ("Title\n\n" + as_text(edited(ROWS, 5, "rooms", "x")), "line 7, column 'rooms': 'x'"),
        (as_text(mapped(ROWS, "area", "{} m2".format)), "line 2, column 'area'"),
        (as_text(mapped(ROWS, "area", "${}".format)), "line 2, column 'area'"),
        (as_text(edited(ROWS, 9, "sold on", "2023-02-30")), "line 9, column 'sold on'"),
        (as_text(edited(ROWS, 6, "city", "oslo")), "another spelling of 'Oslo'"),
        (as_text(edited(ROWS, 8, "city", "Paris, Texas")), "line 8: 8 cells, but the header"),
        (as_text(edited(ROWS, 8, "city", '"Oslo')), "Is a quote unpaired?"),
        (CLEAN[:-20], "line 41: 4 cells"),
        (CLEAN + "Total,,,1,2,3,4\n", "row of totals"),
        (as_text(edited(ROWS, 1, "rooms", "area")), "2 columns named 'area'"),
        (as_text(row[3:] for row in ROWS[1:]), "has no header"),
        (as_text(ROWS[:1]), "no rows"),
        ("", "is empty"),
    ],
    ids=range(14),
)
def test_faults_are_named(text, message, tmp_path):
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    assert message in refusal("fit", "a.csv", *FIT)


def test_a_row_of_sums_without_a_label(tmp_path):
    rows = [row[3:] for row in ROWS]
    sums = [f"{total:.2f}" for total in np.array(rows[1:], float).sum(axis=0)]
    assert "line 42" in refusal("fit", written(tmp_path / "a.csv", [*rows, sums]), *FIT)


def test_categorical_overrides_each_doubt(tmp_path):
    rows = edited(edited(edited(ROWS, 6, "city", "oslo"), 41, "city", "Average"), 3, "rooms", "7+")
    found = facts("fit", written(tmp_path / "a.csv", rows), *FIT, "--categorical", "city,rooms")
    assert {"city=oslo", "city=Oslo", "city=Average", "rooms=7+"} <= found["coef"].keys()


def test_ambiguous_dates_need_their_order(tmp_path):
    rows = [["day", "price"], *([f"0{k}/02/2024", str(3 * k)] for k in range(1, 10))]
    path, fit = written(tmp_path / "a.csv", rows), ("--target", "price", "--lam", "0")
    assert "--date-order dmy" in refusal("fit", path, *fit)
    assert facts("fit", path, *fit, "--date-order", "dmy")["coef"]["day"] == pytest.approx(3)
    assert facts("fit", path, *fit, "--date-order", "mdy")["coef"]["day"] < 0.11


def test_missing_values(tmp_path):
    rows = edited(edited(edited(ROWS, 4, "area", ""), 7, "area", "NA"), 9, "city", "n/a")
    path = written(tmp_path / "a.csv", edited(rows, 12, "price", ""))
    message = refusal("fit", path, *FIT)
    assert (
        "4 missing values (2 in 'area', 1 in 'city', 1 in 'price'), the first on line 4" in message
    )

    rest = written(tmp_path / "b.csv", [r for k, r in enumerate(ROWS, 1) if k not in (4, 7, 9, 12)])
    dropped = facts("fit", path, *FIT, "--missing", "drop")
    assert (dropped["rows"], dropped["rows_dropped"]) == (36, 4)
    assert dropped["coef"] == facts("fit", rest, *FIT)["coef"]

    imputed = facts("fit", path, *FIT, "--missing", "impute")
    assert (imputed["rows"], imputed["imputed"]) == (39, {"city": 1, "area": 2})
    assert "city=(missing)" in imputed["coef"]


def test_the_output_says_how_each_column_was_taken(tmp_path):
    rows = [[*row, str(1000 + k) if k else "customer_id"] for k, row in enumerate(ROWS)]
    lines = [
        " ".join(one.split())
        for one in output("fit", written(tmp_path / "a.csv", rows), *FIT).split("\n")
    ]
    assert {
        "Rows 40 used",
        "Target price",
        "Numbers area, rooms, change",
        "Dates, as days sold on",
        "Categories city (3 levels)",
        "Left out id (identifier), customer_id (identifier)",
    } <= set(lines)
    named = facts("fit", "a.csv", *FIT, "--features", "customer_id,a*")
    assert list(named["coef"]) == ["customer_id", "area"]


def test_na_among_codes_is_never_guessed(tmp_path):
    rows = [["land", "x", "price"]]
    rows += [[("DE", "NA", "FR")[k % 3], str(k % 7), str(k % 3 * 10)] for k in range(30)]
    words = "fit", written(tmp_path / "a.csv", rows), *FIT, "--missing", "drop"
    assert "line 3, column 'land': 'NA' could be a code" in refusal(*words)
    assert facts(*words, "--na", "NA")["rows"] == 20
    assert facts(*words, "--na", "fr,?")["rows"] == 20
    assert facts(*words, "--na", "", "-o", "m.hoerl")["rows"] == 30
    predicted = pd.read_csv(io.StringIO(output("predict", "m.hoerl", "a.csv")))["prediction"]
    np.testing.assert_allclose(predicted[:3], [0, 10, 20], atol=0.2)
    assert "not numbers" in refusal(*words, "--na=-999")


def test_a_file_name_is_neither_sql_nor_a_pattern(expected, tmp_path):
    written(tmp_path / "it's 1.csv", ROWS[:9])
    assert_model(facts("fit", written(tmp_path / "it's [1].csv", ROWS), *FIT), expected)


def test_ctrl_c_during_a_query(tmp_path, monkeypatch):
    def endless(source, *_):
        # This query is one task, and DuckDB heeds no signal while another thread runs it.
        source.connection.execute("SET threads = 1")
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        source.connection.sql("SELECT sum(range) FROM range(1e11::BIGINT)").fetchnumpy()

    monkeypatch.setattr(Source, "arrays", endless)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job may ignore it
    try:
        assert run("fit", written(tmp_path / "a.csv", ROWS), *FIT) == (130, "", "")
    finally:
        signal.signal(signal.SIGINT, handler)


def test_nothing_is_fetched(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/homes.csv"
        assert "Only local files" in refusal("fit", url, *FIT)
        with pytest.raises(duckdb.Error, match="httpfs"):
            connect(tmp_path).execute(f"FROM read_csv('{url}')")
        with pytest.raises(BlockingIOError):
            server.accept()
