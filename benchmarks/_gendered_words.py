"""Pairs of gendered words for evaluation."""

import json

from _protocols import data_dir

from sklearn_fairsift.datasets import load_gendered_pairs


def _entries():
    return json.loads((data_dir() / "gendered_words" / "gendered_words.json").read_text(encoding="utf-8"))


def _spelt(entry):
    return entry["word"].lower().replace("_", " ")


def held_out_pairs():
    """The (male, female) pairs of ecmonsen's list that share no word with each other or the bundled ones."""
    seen, pairs = {word for pair in load_gendered_pairs() for word in pair}, []
    for entry in _entries():
        if entry["gender"] == "m" and "f" in entry.get("gender_map", {}):
            pair = (_spelt(entry), _spelt(entry["gender_map"]["f"][0]))
            if pair[0] != pair[1] and seen.isdisjoint(pair):
                seen.update(pair)
                pairs.append(pair)
    return sorted(pairs)


def equalize_pairs():
    """The pairs of Bolukbasi et al. that share no word with ``held_out_pairs``."""
    pairs = json.loads((data_dir() / "gendered_words" / "equalize_pairs.json").read_text(encoding="utf-8"))
    pairs = [tuple(word.lower().replace("_", " ") for word in pair) for pair in pairs]
    taken = {word for pair in held_out_pairs() for word in pair}
    return [pair for pair in pairs if taken.isdisjoint(pair)]


def neutral_words():
    """The words for people that the list marks as having no gender."""
    return sorted({_spelt(entry) for entry in _entries() if entry["gender"] == "n"})
