import json

from sklearn_fairsift.datasets import load_gendered_pairs


def test_there_are_enough_distinct_clean_pairs():
    pairs = load_gendered_pairs()
    words = [word for male, female in pairs for word in (male, female)]
    assert len(pairs) >= 150
    assert len(set(words)) == len(words)
    assert all(word and word == word.strip().lower() for word in words)


def test_rows_are_the_same_pairs():
    words, genders, pair_ids = load_gendered_pairs(return_rows=True)
    rows = {(pair_id, gender): word for word, gender, pair_id in zip(words, genders, pair_ids, strict=True)}
    assert [(rows[i, "male"], rows[i, "female"]) for i in range(len(words) // 2)] == load_gendered_pairs()


def test_genders_agree_with_an_independent_list(data_dir):
    entries = json.loads((data_dir / "gendered_words" / "gendered_words.json").read_text(encoding="utf-8"))
    known = {}
    for entry in entries:
        if entry["gender"] in "mf":
            known.setdefault(entry["word"], set()).add(entry["gender"])
    words, genders, _ = load_gendered_pairs(return_rows=True)
    checked = {
        word: gender[0] in known[word] for word, gender in zip(words, genders, strict=True) if word in known
    }
    assert len(checked) > 100
    assert [word for word, agrees in checked.items() if not agrees] == []
