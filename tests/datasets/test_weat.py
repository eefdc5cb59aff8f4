import json

import pytest

from sklearn_fairsift.datasets import load_weat


def test_ten_tests_by_number_or_name():
    tests = load_weat()
    assert list(tests) == [f"weat{number}" for number in range(1, 11)]
    assert load_weat(6) == load_weat("weat6") == tests["weat6"]
    assert [word_set["category"] for word_set in tests["weat1"].values()] == [
        "flowers",
        "insects",
        "pleasant",
        "unpleasant",
    ]
    for test in tests.values():
        assert len(test["targ1"]["examples"]) == len(test["targ2"]["examples"])


@pytest.mark.parametrize("test", [0, 11, "seat6", 6.5, True])
def test_unknown_test(test):
    with pytest.raises(ValueError, match="from 1 to 10"):
        load_weat(test)


def test_words_are_those_of_the_published_files(data_dir):
    for name, test in load_weat().items():
        for key, published in json.loads((data_dir / "weat" / f"{name}.jsonl").read_text()).items():
            assert sorted(test[key]["examples"]) == sorted(published["examples"])
