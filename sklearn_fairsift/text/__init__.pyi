from ._finetune import finetune_neutral as finetune_neutral
from ._folders import load_edited as load_edited
from ._hints import label_by_hints as label_by_hints
from ._states import collect_states as collect_states
from ._with_eraser import with_eraser as with_eraser
