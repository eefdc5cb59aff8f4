"""Pairs of gendered words for evaluation."""

import json

from _protocols import data_dir

from sklearn_fairsift.datasets import load_gendered_pairs

#: One neutral word in five is about a thousand words, which is enough for a distortion.
NEUTRAL_STEP = 5


def _entries():
    return json.loads((data_dir() / "gendered_words" / "gendered_words.json").read_text(encoding="utf-8"))


def _spelt(entry):
    return entry["word"].lower().replace("_", " ")


def held_out_pairs():
    """The (male, female) pairs of ecmonsen's list that share no word with each other or the bundled ones."""
    seen = {word for pair in load_gendered_pairs() for word in pair}
    pairs = []
    for entry in _entries():
        if entry["gender"] == "m" and "f" in entry.get("gender_map", {}):
            male = _spelt(entry)
            female = _spelt(entry["gender_map"]["f"][0])
            if male != female and seen.isdisjoint([male, female]):
                seen.update([male, female])
                pairs.append((male, female))
    return sorted(pairs)


def neutral_words():
    """A sample of the words for people that the list marks as having no gender."""
    return sorted({_spelt(entry) for entry in _entries() if entry["gender"] == "n"})[::NEUTRAL_STEP]
