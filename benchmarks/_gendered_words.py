"""Pairs of gendered words for evaluation, which share no word with the bundled pairs."""

import json

from _protocols import data_dir

from sklearn_fairsift.datasets import load_gendered_pairs


def _entries():
    return json.loads((data_dir() / "gendered_words" / "gendered_words.json").read_text(encoding="utf-8"))


def _spelt(entry):
    return entry["word"].lower().replace("_", " ")


def held_out_pairs():
    """The (male, female) pairs of ecmonsen's list, in order. No word occurs twice."""
    seen, pairs = {word for pair in load_gendered_pairs() for word in pair}, []
    for entry in _entries():
        if entry["gender"] == "m" and "f" in entry.get("gender_map", {}):
            pair = (_spelt(entry), _spelt(entry["gender_map"]["f"][0]))
            if pair[0] != pair[1] and seen.isdisjoint(pair):
                seen.update(pair)
                pairs.append(pair)
    return sorted(pairs)


def neutral_words():
    """The words for people that the list marks as having no gender."""
    return sorted({_spelt(entry) for entry in _entries() if entry["gender"] == "n"})
