from ._finetune import finetune_neutral as finetune_neutral
from ._hints import label_by_hints as label_by_hints
from ._with_eraser import with_eraser as with_eraser
