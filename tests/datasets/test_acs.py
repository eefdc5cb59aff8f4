"""Made-up files in the Census Bureau's format. Downloads go to a server on loopback that the tests start."""

import io
import random
import socket
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from folktables import ACSDataSource, ACSIncome

from sklearn_fairsift.datasets import _census_files, fetch_acs_income

CSV = b"""\
RT,SERIALNO,PWGTP,AGEP,COW,SCHL,MAR,OCCP,POBP,RELP,WKHP,SEX,RAC1P,PINCP,PWGTP80
P,2018HU01,20,45,1,21,1,0010,006,00,40,1,1,90000,7
P,2018HU02,31,29,2,16,5,4720,303,02,35,2,2,50000,7
P,2018HU03,12,16,1,12,5,4720,006,02,10,2,1,3000,7
P,2018HU04,15,70, ,16,2, ,036,00, ,1,6,20000,7
P,2018HU05,18,52,,22,1,2310,036,01,50,2,6,50001,7
P,2018HU06,18,33,1,22,1,2310,036,01,50,2,6,100,7
"""
CALIFORNIA = "/data/pums/2018/1-Year/csv_pca.zip"


def zipped(content, name="psam_p06.csv"):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        reply = self.server.files.get(self.path, 404)
        if reply == "stall":
            self.send_response(200)
            self.end_headers()
            self.rfile.read()  # until the client gives up
        elif isinstance(reply, int):
            self.send_error(reply)
        elif reply != "hang up":
            self.send_response(200)
            self.end_headers()
            self.wfile.write(reply)

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests = {CALIFORNIA: zipped(CSV)}, []
        monkeypatch.setattr(_census_files, "_URL", f"http://127.0.0.1:{server.server_port}")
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
    server.files[f"/data/pums/{year}/1-Year/csv_pca.zip"] = zipped(
        CSV.replace(b"RELP", column.encode()), name
    )
    assert fetch_acs_income(states="CA", year=year, data_home=tmp_path).data[column].tolist() == [0, 2, 1]


@pytest.mark.parametrize(
    "content", [CSV[:200], CSV[:-2], CSV[:30], b""], ids=["row", "last field", "header", "empty"]
)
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
    [404, "hang up", zipped(CSV)[:-30], zipped(CSV, "other.csv"), zipped(CSV[:200]), zipped(b"a,b\n1,2\n")],
    ids=["not found", "no answer", "cut archive", "other member", "cut member", "other columns"],
)
def test_a_failed_download_leaves_no_file(tmp_path, server, reply):
    server.files = {CALIFORNIA: reply}
    with pytest.raises(OSError, match=r"Could not download .*csv_pca\.zip"):
        fetch_acs_income(states="CA", data_home=tmp_path)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize("reply", [503, "hang up", zipped(CSV)[:-30], zipped(CSV[:200])], ids=range(4))
def test_a_failed_download_leaves_the_old_file(tmp_path, server, reply):
    path, server.files[CALIFORNIA] = cache(tmp_path, CSV[:-20]), reply
    with pytest.raises(OSError, match="Could not download"):
        fetch_acs_income(states="CA", data_home=tmp_path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == CSV[:-20]


@pytest.mark.parametrize("status", [403, 404, 503])
def test_an_http_error_is_reported_as_one(tmp_path, server, status):
    server.files[CALIFORNIA] = status
    with pytest.raises(OSError, match=f"HTTP Error {status}") as caught:
        fetch_acs_income(states="CA", data_home=tmp_path)
    assert caught.value.__cause__.code == status


def test_a_silent_server_times_out(tmp_path, server, monkeypatch):
    server.files[CALIFORNIA] = "stall"
    monkeypatch.setattr(_census_files, "_TIMEOUT", 0.2)
    with pytest.raises(OSError, match="timed out"):
        fetch_acs_income(states="CA", data_home=tmp_path)
    assert socket.getdefaulttimeout() is None


@pytest.mark.parametrize(
    "content",
    [
        CSV.rstrip(),
        CSV.replace(b"\n", b"\r\n").rstrip(),
        CSV.replace(b"\n", b"\r"),
        b"\xef\xbb\xbf" + CSV + b"\n,,,\n",
        CSV.replace(b",7\n", b",7,\n"),
        CSV.replace(b"2018HU01", b'"2018,HU01"'),
    ],
    ids=["no final newline", "CRLF", "CR", "BOM and empty rows", "trailing commas", "quotes"],
)
def test_a_file_saved_again_is_read_and_kept(tmp_path, server, content):
    expected = fetch_acs_income(states="CA", data_home=tmp_path).frame
    path = cache(tmp_path, content)
    assert fetch_acs_income(states="CA", data_home=tmp_path).frame.equals(expected)
    assert path.read_bytes() == content
    assert len(server.requests) == 1


@pytest.mark.parametrize("ending", [b"", b"\n"])
def test_a_cut_anywhere_before_the_last_field_is_noticed(tmp_path, ending):
    for end in range(CSV.index(b"P,2018HU06") + 1, CSV.rindex(b",") + 1):
        cache(tmp_path, CSV[:end] + ending)
        with pytest.raises(OSError, match="is cut short"):
            fetch_acs_income(states="CA", data_home=tmp_path, download_if_missing=False)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"90000,7", b"900", "line 2 has 14 fields"),
        (b"90000", b"90,000", "line 2 has 16 fields"),
        (b"50001", b"50.001", "PINCP has 50.001"),
        (b"100,7\n", b"100,7\nTotal,,114,245,5,109,19,14070,423,8,185,11,22,213101,42\n", "row of totals"),
        (b",", b";", "no column 'AGEP'"),
    ],
)
def test_a_damaged_file_is_refused_and_kept(tmp_path, old, new, message):
    path = cache(tmp_path, CSV.replace(old, new))
    with pytest.raises(ValueError, match=message):
        fetch_acs_income(states="CA", data_home=tmp_path)
    assert path.read_bytes() == CSV.replace(old, new)


@pytest.mark.parametrize(
    ("state", "year", "horizon", "url", "name"),
    [
        ("dc", 2018, "1-Year", "/data/pums/2018/1-Year/csv_pdc.zip", "psam_p11.csv"),
        ("DC", 2016, "1-Year", "/data/pums/2016/1-Year/csv_pdc.zip", "ss16pdc.csv"),
        ("CA", 2020, "1-Year", "/experimental/2020/data/pums/1-Year/csv_pca.zip", "psam_p06.csv"),
        ("CA", 2020, "5-Year", "/data/pums/2020/5-Year/csv_pca.zip", "psam_p06.csv"),
    ],
)
def test_where_files_are_published(tmp_path, server, state, year, horizon, url, name):
    server.files = {url: zipped(CSV.replace(b"RELP", b"RELSHIPP") if year >= 2019 else CSV, name)}
    assert len(fetch_acs_income(states=state, year=year, horizon=horizon, data_home=tmp_path).data) == 3
    assert (tmp_path / str(year) / horizon / name).is_file()


@pytest.mark.parametrize("year", [2014, 2015])
@pytest.mark.parametrize(("no_job", "no_place"), [("N.A.", "-09"), ("-9", "-9"), ("", "")])
def test_two_lists_of_codes_make_one_column(tmp_path, year, no_job, no_place):
    content = f"""\
PWGTP,AGEP,COW,SCHL,MAR,OCCP10,OCCP12,POBP05,POBP12,RELP,WKHP,SEX,RAC1P,PINCP,ADJINC
20,45,1,21,1,0010,{no_job},006,{no_place},00,40,1,1,49000,1094136
31,29,2,16,5,{no_job},4720,{no_place},303,02,35,2,2,51000,1008425
18,52,1,22,1,{no_job},,{no_place},036,01,50,2,6,20000,1008425
"""
    cache(tmp_path, content.encode(), f"{year}/5-Year/ss{year % 100}pca.csv")
    bunch = fetch_acs_income(states="CA", year=year, horizon="5-Year", data_home=tmp_path)
    assert list(bunch.data) == ACSIncome.features
    np.testing.assert_array_equal(bunch.data["OCCP"].astype(float), [10, 4720, np.nan])
    assert bunch.data["POBP"].tolist() == [6, 303, 36]
    assert bunch.target.tolist() == [0, 1, 0]  # ADJINC would take the first above 50,000
    assert "ADJINC is not applied" in bunch.DESCR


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
