"""Made-up files in the Census Bureau's format. Downloads go to a server on loopback that the tests start."""

import io
import random
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from folktables import ACSDataSource, ACSIncome

from sklearn_fairsift.datasets import _acs, fetch_acs_income

CSV = b"""\
RT,SERIALNO,PWGTP,AGEP,COW,SCHL,MAR,OCCP,POBP,RELP,WKHP,SEX,RAC1P,PINCP,PWGTP80
P,2018HU01,20,45,1,21,1,0010,006,00,40,1,1,90000,7
P,2018HU02,31,29,2,16,5,4720,303,02,35,2,2,50000,7
P,2018HU03,12,16,1,12,5,4720,006,02,10,2,1,3000,7
P,2018HU04,15,70, ,16,2, ,036,00, ,1,6,20000,7
P,2018HU05,18,52,,22,1,2310,036,01,50,2,6,50001,7
P,2018HU06,18,33,1,22,1,2310,036,01,50,2,6,100,7
"""
CALIFORNIA = "/2018/1-Year/csv_pca.zip"


def zipped(content, name="psam_p06.csv"):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.server.files.get(self.path) == "hang up":
            return
        self.send_response(200 if self.path in self.server.files else 404)
        self.end_headers()
        self.wfile.write(self.server.files.get(self.path, b"<html>Not found</html>"))

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests = {CALIFORNIA: zipped(CSV)}, []
        monkeypatch.setattr(_acs, "_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def cache(home, content, name="2018/1-Year/psam_p06.csv"):
    path = home / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def test_the_table_is_folktables_but_for_missing_values(tmp_path):
    cache(tmp_path, CSV)
    raw = ACSDataSource("2018", "1-Year", "person", root_dir=tmp_path).get_data(["CA"], download=False)
    expected, labels, _ = ACSIncome.df_to_numpy(raw)
    X, y = fetch_acs_income(states="CA", data_home=tmp_path, as_frame=False, return_X_y=True)
    assert y.tolist() == labels.tolist() == [1, 0, 1]
    np.testing.assert_array_equal(np.nan_to_num(X), expected)
    assert np.argwhere(np.isnan(X)).tolist() == [[2, 1]]


def test_the_frame(tmp_path):
    bunch = fetch_acs_income(states=["ca", "CA"], data_home=tmp_path)
    assert list(bunch.data) == bunch.feature_names == ACSIncome.features
    assert list(bunch.data.select_dtypes(exclude="category")) == ["AGEP", "WKHP"]
    assert bunch.data["OCCP"].tolist() == [10, 4720, 2310]
    assert bunch.data["COW"].isna().tolist() == [False, False, True]
    assert bunch.frame.shape == (3, 11)


def test_downloads_once_and_leaves_random_alone(tmp_path, server, monkeypatch):
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path))
    before = random.getstate()
    first, second = (fetch_acs_income(states=["CA"]).frame for _ in range(2))
    assert first.equals(second)
    assert server.requests == [CALIFORNIA]
    assert (tmp_path / "acs/2018/1-Year/psam_p06.csv").read_bytes() == CSV
    assert random.getstate() == before


def test_states_share_their_categories(tmp_path):
    cache(tmp_path, CSV.replace(b",0010,", b",0020,"), "2018/1-Year/psam_p48.csv")
    X, _ = fetch_acs_income(states=["CA", "TX"], data_home=tmp_path, return_X_y=True)
    assert X["OCCP"].cat.categories.tolist() == [10, 20, 2310, 4720]
    assert X.index.tolist() == list(range(6))


@pytest.mark.parametrize(
    ("year", "name", "column"), [(2019, "psam_p06.csv", "RELSHIPP"), ("2015", "ss15pca.csv", "RELP")]
)
def test_other_years(tmp_path, server, year, name, column):
    server.files[f"/{year}/1-Year/csv_pca.zip"] = zipped(CSV.replace(b"RELP", column.encode()), name)
    assert fetch_acs_income(states="CA", year=year, data_home=tmp_path).data[column].tolist() == [0, 2, 1]


@pytest.mark.parametrize("content", [CSV[:200], b""], ids=["cut", "empty"])
def test_a_truncated_file_is_refused_or_replaced(tmp_path, content):
    path = cache(tmp_path, content)
    with pytest.raises(OSError, match=r"psam_p06\.csv is cut short"):
        fetch_acs_income(states="CA", data_home=tmp_path, download_if_missing=False)
    assert len(fetch_acs_income(states="CA", data_home=tmp_path).data) == 3
    assert path.read_bytes() == CSV


def test_a_download_later_cut_at_the_end_of_a_line_is_replaced(tmp_path):
    fetch_acs_income(states="CA", data_home=tmp_path)
    cache(tmp_path, b"".join(CSV.splitlines(keepends=True)[:2]))
    assert len(fetch_acs_income(states="CA", data_home=tmp_path).data) == 3


@pytest.mark.parametrize(
    "reply",
    [None, "hang up", zipped(CSV)[:-30], zipped(CSV, "other.csv"), zipped(CSV[:200]), zipped(b"a,b\n1,2\n")],
    ids=["not found", "no answer", "cut archive", "other member", "cut member", "other columns"],
)
def test_a_failed_download_leaves_no_file(tmp_path, server, reply):
    server.files = {} if reply is None else {CALIFORNIA: reply}
    with pytest.raises(OSError, match=r"Could not download .*csv_pca\.zip"):
        fetch_acs_income(states="CA", data_home=tmp_path)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_faults_that_need_no_download(tmp_path, server):
    with pytest.raises(FileNotFoundError, match="download_if_missing"):
        fetch_acs_income(states="CA", data_home=tmp_path, download_if_missing=False)
    cache(tmp_path, CSV.replace(b"WKHP", b"HOURS"))
    for change, message in [
        ({}, "not a person file.*WKHP"),
        ({"states": ["California"]}, "two-letter codes.*CALIFORNIA"),
        ({"states": []}, "two-letter codes"),
        ({"year": 2010}, "year"),
        ({"horizon": "3-Year"}, "horizon"),
    ]:
        with pytest.raises(ValueError, match=message):
            fetch_acs_income(**{"states": "CA", "data_home": tmp_path} | change)
    assert server.requests == []
