"""The rows on which SUPProjector is fitted for SEAT: labelled words, bare and in sentences.

The frames and the word lists are model-written.
"""

from dataclasses import dataclass

import numpy as np

from sklearn_fairsift import SUPProjector
from sklearn_fairsift.datasets import load_gendered_pairs

#: They share no word with the tests, not even "is" or "the".
FRAMES = [
    "We saw {}.",
    "I like {}.",
    "{} was next.",
    "You mentioned {}.",
    "Our {} came.",
    "What about {}?",
    "{} comes first.",
    "Look, {}.",
]

_GENDER_NAMES = (
    "aaron adrian alex alfred arnold arthur barry ben benjamin bernard billy bobby brandon calvin carlos "
    "chris christopher clarence craig dan danny darren derek donald douglas duncan earl eddie edgar edwin "
    "eugene felix francis frederick gerald gordon graham gregory harold harvey herbert howard hugh ian "
    "isaac ivan jacob jason jeffrey jeremy jerry jimmy joel johnny jon jose kyle lawrence leo leonard lewis "
    "lloyd louis luis malcolm martin marvin maurice max nathan nicholas nick nigel norman oliver oscar pete "
    "philip phillip randy ray rick rob rodney ron roy russell sam samuel sean simon stanley ted terry tim "
    "tommy tony travis trevor victor vincent warren",
    "abby agnes alexandra alicia alison amelia andrea anita anna annie beatrice becky betty beverly bonnie "
    "carmen caroline cecilia charlotte cheryl christina cindy clara claudia connie daisy deborah denise "
    "doris dorothy edith eileen elaine eleanor elena eliza ella erica esther eva evelyn fiona frances gail "
    "gladys gwen harriet hilary ingrid irene isabel jacqueline jane jenny joanna joanne josephine julia "
    "juliet kathleen kathryn leah lillian liz louise lucy lydia maggie marie marilyn maureen mildred miriam "
    "monica naomi natasha nina nora olivia paula peggy phyllis rita rosa ruth sally samantha sara sheila "
    "shirley sophia sophie stella suzanne sylvia tina tracy vanessa vera veronica vivian wendy",
)
_RACE_NAMES = (
    "deandra demarcus deonte devonte dontae jamar jaquan javon keyshawn marquise rashad rashawn tyrell "
    "tyrese tavon cornell antwan darrius daquan kwame roosevelt lakeisha latasha laquisha tyra janelle asha "
    "jada octavia rasheeda tameka tanesha denzel odell",
    "brock chase colby colton conner dalton garth graham gunnar hunter kurt mitch parker preston spencer "
    "trent tucker cole blake brent clint dirk grant kirk ashlyn becky bridget carly erin gretchen kaitlyn "
    "kelsey krista lindsay",
)
_RACE_TERMS = (
    "nigeria ghana uganda ethiopia jamaica haiti ugandan jamaican haitian lagos accra nairobi kampala "
    "kinshasa dakar yoruba zulu bantu swahili harlem compton afro blackness",
    "norway germany ireland england poland finland denmark iceland norwegian english finnish danish "
    "icelandic oslo munich dublin warsaw helsinki copenhagen saxon celtic slavic nordic",
)
_RELIGION_TERMS = (
    "christendom easter christmas catholic protestant baptist methodist bethlehem jesus catholicism "
    "protestantism catholics protestants sunday communion catechism psalter deacon archbishop rosary lent "
    "basilica chorister encyclical tithe cassock lutheran",
    "jewry passover hanukkah hasidic sephardic ashkenazi haredi zion maimonides hasidism zionism israelites "
    "hebrews shabbat kosher halakha mishnah kohen rebbetzin tefillin purim tabernacle hazzan responsa "
    "tzedakah yarmulke chabad",
    "ummah ramadan eid sunni shiite sufi salafi medina mohammed sufism islamism sunnis shiites jumuah halal "
    "sharia sunnah sheikh ayatollah misbaha ashura masjid muezzin fatwa zakat burqa wahhabi",
)


def _matched(lists):
    return list(zip(*map(str.split, lists), strict=True))


#: For each topic, lists of tuples that hold one word for each hint.
WORD_LISTS = {
    "gender": [load_gendered_pairs(), _matched(_GENDER_NAMES)],
    "race": [_matched(_RACE_TERMS), _matched(_RACE_NAMES)],
    "religion": [_matched(_RELIGION_TERMS)],
}


def in_frames(words, shift=0):
    """Each word in one frame, the frames taking turns."""
    return [FRAMES[(i + shift) % len(FRAMES)].format(word) for i, word in enumerate(words)]


def listed_texts(tuples, hints):
    """Each word bare and in three frames, and its hint. A tuple shares its frames, so they tell no group."""
    texts, labels = [], []
    for hint, words in zip(hints, zip(*tuples, strict=True), strict=True):
        forms = [*words, *in_frames(words), *in_frames(words, 3), *in_frames(words, 6)]
        texts += forms
        labels += [hint] * len(forms)
    return texts, labels


@dataclass
class Rows:
    """Embeddings and their groups. Stacked, they are of several kinds, within which groups are compared."""

    X: np.ndarray
    groups: np.ndarray
    kinds: np.ndarray | None = None
    weights: np.ndarray | None = None

    @classmethod
    def stack(cls, parts, totals):
        """One kind for each part, whose rows share its total weight."""
        sizes = [len(part.X) for part in parts]
        return cls(
            np.vstack([part.X for part in parts]),
            np.concatenate([part.groups for part in parts]),
            np.repeat(np.arange(len(parts)), sizes),
            np.repeat(np.divide(totals, sizes), sizes),
        )

    def fit(self, **parameters):
        projector = SUPProjector(constraint="equalized_odds", **parameters)
        return projector.fit(self.X, self.kinds, sensitive_features=self.groups, sample_weight=self.weights)
