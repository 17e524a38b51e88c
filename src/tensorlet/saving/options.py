"""The options classes of `tf.saved_model` and `tf.train`."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from typing import Any


@dataclass
class SaveOptions:
    """A saver is always written, and debug information and devices never are."""

    namespace_whitelist: Any = None
    save_debug_info: bool = False
    function_aliases: Any = None
    experimental_debug_stripper: bool = False
    experimental_io_device: str | None = None
    experimental_variable_policy: Any = None
    experimental_custom_gradients: bool | None = True
    experimental_image_format: bool = False
    experimental_skip_saver: bool = False
    experimental_sharding_callback: Any = None
    extra_tags: Any = None


@dataclass
class LoadOptions:
    """A variable that the checkpoint lacks is always an error only for the calls that use it."""

    allow_partial_checkpoint: bool = False
    experimental_io_device: str | None = None
    experimental_skip_checkpoint: bool = False
    experimental_variable_policy: Any = None
    experimental_load_function_aliases: bool = False


@dataclass
class CheckpointOptions:
    """A checkpoint is always written at once, in one shard, by this process."""

    experimental_io_device: str | None = None
    experimental_enable_async_checkpoint: bool = False
    experimental_write_callbacks: Any = None
    enable_async: bool = False
    experimental_skip_slot_variables: bool = False
    experimental_sharding_callback: Any = None

    def __copy__(self) -> CheckpointOptions:
        return replace(self, experimental_write_callbacks=copy.copy(self.experimental_write_callbacks))
