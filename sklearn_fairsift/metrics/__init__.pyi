from ._association import AssociationResult as AssociationResult
from ._association import seat as seat
from ._association import weat as weat
from ._equalized_odds import max_equalized_odds_difference as max_equalized_odds_difference
from ._mutual_information import mutual_information as mutual_information
from ._scorers import make_equalized_odds_scorer as make_equalized_odds_scorer
from ._scorers import make_mutual_information_scorer as make_mutual_information_scorer
