"""`tf.saved_model.experimental`."""

from types import SimpleNamespace

from tensorlet.objects.tracking import TrackableResource

experimental = SimpleNamespace(TrackableResource=TrackableResource)
