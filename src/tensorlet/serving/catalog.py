"""All the models that a process serves, and the polling that keeps them up to date."""

from __future__ import annotations

import gc
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import monotonic, sleep
from typing import Any

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.serving import configs, protocol, warming
from tensorlet.serving.engine import Opener
from tensorlet.serving.faults import OK, error_of, invalid, log, status_of
from tensorlet.serving.options import ServerOptions
from tensorlet.serving.servables import Servable
from tensorlet.serving.versions import ModelVersions, not_found

_TICK = 1.0
"""The longest that polling sleeps."""


class Catalog:
    def __init__(self, options: ServerOptions, opener: Opener, on_config: Callable[[Any], object]) -> None:
        self._options, self._open, self._on_config = options, opener, on_config
        self.batch_rules = configs.batch_rules(options.batching_parameters_file) if options.enable_batching else None
        self.models: dict[str, ModelVersions] = {}
        """It is replaced whole, so that requests need no lock."""
        self._changing, self.stopped = threading.Lock(), threading.Event()
        self._loaders = ThreadPoolExecutor(options.num_load_threads or 1, "tensorlet-load")
        self._has_garbage = False
        self._from_file: Any = None
        """The config as it was when the file was last put into full effect."""
        self._complaint = OK

    def find(self, spec: Any) -> Servable:
        if not spec.name:
            raise invalid("ModelSpec has no name specified.")
        if (model := self.models.get(spec.name)) is None:
            raise not_found(spec.name, spec.version.value if spec.HasField("version") else None)
        return model.find(spec)

    def status(self, spec: Any) -> Any:
        """A GetModelStatusResponse."""
        if not spec.name:
            raise invalid("Missing model name in request.")
        response, model = protocol.GetModelStatusResponse(), self.models.get(spec.name)
        wanted = model.number_in(spec) if model else None
        for number, state, (code, message) in model.statuses() if model else ():
            if wanted in (None, number):
                status = protocol.StatusProto(error_code=code, error_message=message)
                response.model_version_status.add(version=number, state=state, status=status)
        if not response.model_version_status:
            which = "any versions" if wanted is None else f"version {wanted}"
            raise errors.NotFoundError(None, None, f"Could not find {which} of model {spec.name}")
        return response

    def start(self) -> None:
        """Returns when every model can answer."""
        options, self._from_file = self._options, configs.model_config(self._options)
        self._adopt(wanted := configs.models_of(self._from_file))
        self._refresh()
        while waiting := [model for model in self.models.values() if not model.servables]:
            for model in waiting:
                if model.is_hopeless or options.model or not options.file_system_poll_wait_seconds:
                    raise error_of(model.trouble)
            sleep(min(_TICK, options.file_system_poll_wait_seconds))
            self._refresh()
        self._check_labels(wanted)

    def follow(self, config: Any) -> None:
        """Takes on a config that other workers are running with, and so must not be stricter than they were."""
        with self._changing:
            self._adopt(configs.models_of(config))
            self._refresh()

    def reload(self, config: Any) -> None:
        """A config that is refused changes nothing. Any other stands, even if a model then fails to load."""
        wanted = configs.models_of(config)
        with self._changing:
            self._check_labels(wanted)
            self._on_config(config)
            self._adopt(wanted)
            self._refresh()
            for model in self.models.values():
                if model.trouble != OK:
                    raise error_of(model.trouble)

    def _check_labels(self, wanted: dict[str, Any]) -> None:
        for name, config in wanted.items():
            model = self.models.get(name)
            for label, number in config.version_labels.items():
                before = model.config.version_labels.get(label, number) if model else number
                is_allowed = self._options.allow_version_labels_for_unavailable_models and before == number
                if not is_allowed and not (model and number in model.servables):
                    message = f"Label {label} is for version {number} of model {name}, which is not available"
                    raise errors.FailedPreconditionError(None, None, message)

    def _adopt(self, wanted: dict[str, Any]) -> None:
        models = {}
        for name, config in wanted.items():
            models[name] = self.models.get(name) or ModelVersions(config, self._options, self._load)
            models[name].config = config
        for name in self.models.keys() - models.keys():
            log(f"Model {name} is no longer in the config, and is unloading")
        self.models = models

    def _load(self, name: str, number: int, path: str) -> Servable:
        options = self._options
        tags = [tag.strip() for tag in options.saved_model_tags.split(",") if tag.strip()] or ["serve"]
        try:
            opened = self._open(path, tags, path == options.model)
            servable = Servable(name, number, opened, configs.batch_rules_for(path, options, self.batch_rules))
            if options.enable_model_warmup:
                warming.warm(servable, path, options)
            weakref.finalize(servable, setattr, self, "_has_garbage", True)
            return servable
        except Exception:
            self._has_garbage = True
            raise
        finally:
            if options.flush_filesystem_caches:
                filesystem.for_path(path).flush_caches()

    def _refresh(self) -> None:
        list(self._loaders.map(ModelVersions.refresh, self.models.values()))

    def keep_up(self) -> None:
        """Polls until it is `stopped`."""
        options = self._options
        chores: dict[Callable[[], None], float] = {
            self._read_file: options.model_config_file_poll_wait_seconds * bool(options.model_config_file),
            self._poll: options.file_system_poll_wait_seconds,
        }
        due = {chore: monotonic() + seconds for chore, seconds in chores.items() if seconds}
        while not self.stopped.wait(min([_TICK, *(time - monotonic() for time in due.values())])):
            for chore in [chore for chore, time in due.items() if time <= monotonic()]:
                chore()
                due[chore] = monotonic() + chores[chore]
            if self._has_garbage:  # A model's parts refer to each other, so only a collection frees them.
                self._has_garbage = False
                gc.collect()

    def _poll(self) -> None:
        with self._changing:
            self._refresh()

    def _read_file(self) -> None:
        try:
            if (config := configs.model_config(self._options)) != self._from_file:
                self._from_file = None
                self.reload(config)
                self._from_file = config
            self._complaint = OK
        except Exception as error:
            if (complaint := status_of(error)) != self._complaint:
                log(f"{self._options.model_config_file} is not in full effect. {complaint[1]}")
            self._complaint = complaint
