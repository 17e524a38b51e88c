# Written by `python -m tools.write_stubs`.
# ruff: noqa
# fmt: off
from tensorlet.formats.messages import BytesList as BytesList
from tensorlet.formats.messages import ClusterDef as ClusterDef
from tensorlet.formats.messages import Example as Example
from tensorlet.formats.messages import Feature as Feature
from tensorlet.formats.messages import FeatureList as FeatureList
from tensorlet.formats.messages import FeatureLists as FeatureLists
from tensorlet.formats.messages import Features as Features
from tensorlet.formats.messages import FloatList as FloatList
from tensorlet.formats.messages import Int64List as Int64List
from tensorlet.formats.messages import JobDef as JobDef
from tensorlet.formats.messages import SequenceExample as SequenceExample
from tensorlet.formats.messages import ServerDef as ServerDef
from tensorlet.objects.cluster_spec import ClusterSpec as ClusterSpec
from tensorlet.objects.moving_averages import ExponentialMovingAverage as ExponentialMovingAverage
from tensorlet.objects.tracking import TrackableView as TrackableView
from tensorlet.saving.checkpoints.checkpoint_state import get_checkpoint_state as get_checkpoint_state
from tensorlet.saving.checkpoints.checkpoint_state import latest_checkpoint as latest_checkpoint
from tensorlet.saving.checkpoints.reader import list_variables as list_variables
from tensorlet.saving.checkpoints.reader import load_checkpoint as load_checkpoint
from tensorlet.saving.checkpoints.reader import load_variable as load_variable
from tensorlet.saving.checkpoints.training import Checkpoint as Checkpoint
from tensorlet.saving.checkpoints.training import CheckpointManager as CheckpointManager
from tensorlet.saving.options import CheckpointOptions as CheckpointOptions
