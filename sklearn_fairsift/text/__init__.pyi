from ._finetune import finetune_neutral as finetune_neutral
from ._hints import label_by_hints as label_by_hints
