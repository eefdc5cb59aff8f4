from ._acs import fetch_acs_income as fetch_acs_income
from ._adult import load_adult as load_adult
from ._gendered_pairs import load_gendered_pairs as load_gendered_pairs
from ._weat import load_weat as load_weat
