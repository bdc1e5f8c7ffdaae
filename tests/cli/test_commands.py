import csv
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support.command import as_text, edited, facts, homes, mapped, output, refusal, run, written

import hoerl

ROWS = homes(60)


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return pd.read_csv(written(tmp_path / "homes.csv", ROWS), parse_dates=["sold on"])


@pytest.fixture
def saved(frame):
    output("fit", "homes.csv", "--target", "price", "--output", "m.hoerl")
    return hoerl.load("m.hoerl")


def predicted(*words):
    return pd.read_csv(io.StringIO(output("predict", *words)))


def features(frame):
    return frame.drop(columns=["id", "price"])


def test_fit_passes_its_options_to_the_estimator(frame):
    found = facts(
        *(
            "fit",
            "homes.csv",
            "--target",
            "Price",
            "--penalty",
            "elastic_net(0.5)",
            "--rule",
            "1se",
        ),
        *("--weights", "rooms", "--offset", "change", "--cv", "city", "--no-standardize"),
    )
    model = hoerl.Regressor(
        penalty="elastic_net(0.5)", rule="1se", cv=frame.city, standardize=False
    )
    model.fit(frame[["sold on", "area"]], frame.price, frame.rooms, frame.change)
    assert found["lam"] == pytest.approx(model.lam_)
    assert found["intercept"] == pytest.approx(model.intercept_)
    assert found["coef"] == pytest.approx(dict(zip(model.coef_names_, model.coef_, strict=True)))
    assert found["gap"] <= 1e-6
    assert found["selection_frequency"]["area"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target prize", "Did you mean 'price'?"),
        ("--target price --penalty laso", "Did you mean 'lasso'?"),
        ("--target price --lam soft", "--lam takes auto"),
        ("--target price --lam 1 --rule 1se", "rule does not apply"),
        ("--target price --features price", "cannot be a feature"),
        ("--target price --class-weight balanced", "needs classes"),
        ("--target price --loss cox", "--event"),
        ("--target change --loss poisson", "on line 2"),
        ("--target city --loss squared", "--loss logistic"),
        ("--target price --output homes.csv", "is an input"),
        ("--target price --output nowhere/m.hoerl", "no folder"),
        ("--target price --report homes.csv", "is an input"),
        ("--target price --report a.pdf", "writes HTML"),
        ("--target price --report a.html --output ./a.html", "a file each"),
        ("--target price --lamb 1", "No such option"),
        ("", "--target"),
    ],
)
def test_mistakes_get_one_line(options, message, frame, tmp_path):
    before = (tmp_path / "homes.csv").read_bytes()
    assert message in refusal("fit", "homes.csv", *options.split())
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_a_link_to_the_data_is_not_replaced(frame, tmp_path):
    (tmp_path / "link").symlink_to("homes.csv")
    assert "is an input" in refusal("fit", "homes.csv", "--target", "price", "--output", "link")


def test_columns_that_a_kernel_does_not_name_are_not_read(frame, tmp_path):
    written(tmp_path / "a.csv", edited(ROWS, 4, "rooms", "#REF!"))
    found = facts("fit", "a.csv", "--target", "price", "--kernel", "spline(area) + factor(city)")
    assert list(found["columns"]) == ["area", "city"]


def test_show_repeats_what_fit_printed(frame):
    fitted = output("fit", "homes.csv", "--target", "price", "--penalty", "lasso", "-o", "m.hoerl")
    assert output("show", "m.hoerl") == fitted


def test_predict_streams_in_order_and_matches_columns_by_name(frame, saved, tmp_path):
    lines = [row[-2::-1] for row in ROWS]
    # After a batch has been written: numbers that need the full SQL, and stray separators.
    last = "\u00a0,".join(lines[1]) + ",,"
    text = as_text(lines[:1]) + as_text(lines[1:]) * 2200 + last
    (tmp_path / "new.csv").write_text(text, encoding="utf-8")
    found = predicted("m.hoerl", "new.csv", "--keep", "id", "--interval", "0.8")
    found["id"] = found.id.str.strip()
    rows = frame.iloc[np.arange(60 * 2200 + 1) % 60]
    assert list(found) == ["id", "prediction", "lower", "upper"]
    assert list(found.id) == list(rows.id)
    np.testing.assert_allclose(found.prediction, saved.predict(features(rows)), rtol=1e-13)
    limits = saved.predict_interval(features(rows), 0.8)
    np.testing.assert_allclose(found[["lower", "upper"]].T, limits, rtol=1e-13)


def test_predict_refuses_another_spelling_of_a_level(saved, tmp_path):
    written(tmp_path / "new.csv", edited(ROWS, 7, "city", "OSLO"))
    message = "line 7, column 'city': 'OSLO' looks like another spelling of the model's 'Oslo'"
    assert message in refusal("predict", "m.hoerl", "new.csv")


def test_a_bare_interval_is_ninety_percent(saved):
    bare = output("predict", "--interval", "m.hoerl", "homes.csv")
    assert bare == output("predict", "m.hoerl", "homes.csv", "--interval", "0.9")
    assert "between 0 and 1" in refusal("predict", "m.hoerl", "homes.csv", "--interval", "95")


def test_predict_with_missing_values(frame, saved, tmp_path):
    written(tmp_path / "new.csv", edited(ROWS, 4, "area", "NA"))
    assert "line 4, column 'area'" in refusal("predict", "m.hoerl", "new.csv")
    assert "cannot impute" in refusal("predict", "m.hoerl", "new.csv", "--missing", "impute")
    blank = predicted("m.hoerl", "new.csv", "--missing", "blank")
    assert list(np.flatnonzero(blank.prediction.isna())) == [2]
    assert "A2" not in set(predicted("m.hoerl", "new.csv", "--missing", "drop", "--keep", "id").id)

    output("fit", "homes.csv", "--target", "price", "--missing", "impute", "-o", "m.hoerl")
    filled = features(frame).assign(area=frame.area.mean())
    expected = hoerl.load("m.hoerl").predict(filled)[2]
    assert predicted("m.hoerl", "new.csv").prediction[2] == pytest.approx(expected)


def test_predict_names_what_it_cannot_use(saved, tmp_path):
    written(tmp_path / "new.csv", [row[:3] for row in ROWS])
    assert "'area', 'rooms', 'change'" in refusal("predict", "m.hoerl", "new.csv")
    (tmp_path / "out.csv").write_text("last month")
    written(tmp_path / "new.csv", edited(ROWS, 50, "rooms", "two"))
    assert "line 50, column 'rooms'" in refusal("predict", "m.hoerl", "new.csv", "-o", "out.csv")
    assert (tmp_path / "out.csv").read_text() == "last month"
    assert not list(tmp_path.glob(".*"))
    assert "is an input" in refusal("predict", "m.hoerl", "homes.csv", "-o", "homes.csv")

    written(tmp_path / "new.csv", edited(ROWS, 3, "city", "Lima"))
    status, _, err = run("predict", "m.hoerl", "new.csv")
    assert (status, err.count("'Lima'")) == (0, 1)


def test_predict_reads_dates_in_the_fitted_order(frame, tmp_path):
    british = mapped(ROWS, "sold on", lambda cell: "/".join(cell.split("-")[::-1]))
    output("fit", written(tmp_path / "a.csv", british), "--target", "price", "-o", "m.hoerl")
    written(tmp_path / "a.csv", edited(ROWS[:2], 2, "sold on", "01/12/2023"))
    written(tmp_path / "b.csv", edited(ROWS[:2], 2, "sold on", "2023-12-01"))
    assert output("predict", "m.hoerl", "a.csv") == output("predict", "m.hoerl", "b.csv")


def test_the_offset_is_used_again_in_predicting(frame):
    output("fit", "homes.csv", "-t", "price", "--offset", "area", "--lam", "1", "-o", "m.hoerl")
    expected = hoerl.load("m.hoerl").predict(features(frame).drop(columns="area"), frame.area)
    np.testing.assert_allclose(predicted("m.hoerl", "homes.csv").prediction, expected)


def test_a_loaded_model_checks_the_names_of_a_frame(frame, saved):
    with pytest.raises(ValueError, match="same order"):
        saved.predict(features(frame).iloc[:, ::-1])


def test_a_model_fitted_in_python_predicts_a_file(frame):
    model = hoerl.Regressor(lam=1).fit(features(frame), frame.price)
    hoerl.save(model, "m.hoerl")
    found = predicted("m.hoerl", "homes.csv").prediction
    np.testing.assert_allclose(found, model.predict(features(frame)))


def test_names_and_labels_stay_text(frame, tmp_path):
    name, label = "[red]'; DROP TABLE t--\x1b[2J", "=SUM(A1)"
    rows = mapped(edited(ROWS, 1, "area", name), "city", lambda c: label if c == "Oslo" else "@b")
    written(tmp_path / "a.csv", edited(edited(rows, 2, "id", "+cmd"), 1, "id", "=id"))
    shown = output("fit", "a.csv", "--target", "city", "--lam", "0.001", "-o", "m.hoerl")
    assert r"[red]'; DROP TABLE t--\x1b[2J" in shown
    assert "\x1b" not in shown
    assert name in facts("show", "m.hoerl")["coef"]
    assert "regression model" in refusal("predict", "m.hoerl", "a.csv", "--interval")

    header, *lines = csv.reader(io.StringIO(output("predict", "m.hoerl", "a.csv", "--keep", "=id")))
    assert header == ["'=id", "prediction", f"probability_{label}", "probability_@b"]
    assert lines[0][0] == "'+cmd"
    assert {line[1] for line in lines} == {"'=SUM(A1)", "'@b"}


def test_a_line_break_in_a_label_starts_no_row(frame):
    X, labels = frame[["area"]], np.where(frame.rooms > 3, "a\r=1+1", "b")
    hoerl.save(hoerl.Classifier(lam=1).fit(X, labels), "m.hoerl")
    header, *lines = csv.reader(io.StringIO(output("predict", "m.hoerl", "homes.csv"), newline=""))
    assert header == ["prediction", "probability_a\r=1+1", "probability_b"]
    assert len(lines) == len(X)


def test_a_closed_pipe_ends_quietly(saved, tmp_path):
    written(tmp_path / "long.csv", [ROWS[0], *ROWS[1:] * 300])
    words = [sys.executable, "-m", "hoerl", "predict", "m.hoerl", "long.csv"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().strip() == b"prediction"
        process.stdout.close()
        assert process.stderr.read() == b""


def test_help_imports_no_numerical_library():
    code = "import sys, hoerl.cli; hoerl.cli.main(['fit', '-h']); print('numpy' in sys.modules)"
    shown = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "--target" in shown
    assert shown.endswith("False\n")
