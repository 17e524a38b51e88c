"""`tf.train`: reading checkpoints, and the `tf.Example` messages."""

from tensorlet.api import not_implemented as _not_implemented
from tensorlet.formats.messages import (
    BytesList,
    Example,
    Feature,
    FeatureList,
    FeatureLists,
    Features,
    FloatList,
    Int64List,
    SequenceExample,
)
from tensorlet.saving.checkpoints import list_variables, load_checkpoint, load_variable

__all__ = [
    "BytesList",
    "Example",
    "Feature",
    "FeatureList",
    "FeatureLists",
    "Features",
    "FloatList",
    "Int64List",
    "SequenceExample",
    "list_variables",
    "load_checkpoint",
    "load_variable",
]
__getattr__ = _not_implemented(__name__)
