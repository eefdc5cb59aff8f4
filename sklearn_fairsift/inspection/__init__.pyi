from ._audit import audit as audit
from ._embedding_display import EmbeddingDisplay as EmbeddingDisplay
from ._latent_display import LatentActivationDisplay as LatentActivationDisplay
from ._rates_display import GroupRatesDisplay as GroupRatesDisplay
from ._report import AuditReport as AuditReport
from ._tradeoff_display import TradeoffDisplay as TradeoffDisplay
