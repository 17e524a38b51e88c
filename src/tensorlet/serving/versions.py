"""Keeps one model's loaded versions in step with its folder."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic, sleep
from typing import Any

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.filesystem.base import ABSENT
from tensorlet.filesystem.paths import is_local, is_web
from tensorlet.saving.saved_model import contains_saved_model
from tensorlet.serving import metrics
from tensorlet.serving.faults import OK, Status, log, status_of
from tensorlet.serving.options import ServerOptions
from tensorlet.serving.servables import Servable

SETTLING = 0.5
"""For how many seconds a new version's files must stay the same, unless polls are more frequent than that."""
REMOTE_RECHECK = 60.0
"""Seconds between looks at the files of a remote version that is loaded, since each look is several requests."""
ENDED_KEPT = 16
"""How many versions that are gone still have a status."""

_PARTS = ("saved_model.", "variables", "assets", "batching_params.")
"""How the names start of what loading reads in a version's folder."""

Load = Callable[[str, int, str], Servable]
"""Takes a model's name, a version and its path."""


@dataclass
class _Attempt:
    """The latest attempt to load a version."""

    files: list[Any]
    state: str = "LOADING"
    status: Status = OK
    tries: int = 1
    due: float = 0
    """When to try again if it failed, and otherwise when to look at its files again."""
    held: Callable[[], Servable | None] = lambda: None


class ModelVersions:
    """One thread at a time calls `refresh`. Others only read, and `servables` is replaced whole for their sake."""

    def __init__(self, config: Any, options: ServerOptions, load: Load) -> None:
        self.config, self._options, self._load = config, options, load
        self.name: str = config.name
        self.servables: dict[int, Servable] = {}
        self.trouble: Status = OK
        """Why the policy is not met."""
        self.is_hopeless = False
        """Whether versions were found, and all have failed as often as they may."""
        self._attempts: dict[int, _Attempt] = {}

    def find(self, spec: Any) -> Servable:
        servables, number = self.servables, self.number_in(spec)
        found = servables.get(max(servables, default=-1) if number is None else number)
        if found is None:
            raise not_found(spec.name, number)
        return found

    def number_in(self, spec: Any) -> int | None:
        """The version that a ModelSpec asks for, if any."""
        if (choice := spec.WhichOneof("version_choice")) != "version_label":
            return spec.version.value if choice else None
        if (number := self.config.version_labels.get(spec.version_label)) is None:
            raise errors.InvalidArgumentError(None, None, f"Unrecognized servable version label: {spec.version_label}")
        return number

    def statuses(self) -> list[tuple[int, str, Status]]:
        """Newest first."""
        return [
            (number, "UNLOADING" if each.state == "END" and each.held() else each.state, each.status)
            for number, each in sorted(self._attempts.copy().items(), reverse=True)
        ]

    def refresh(self) -> None:
        """Loads before it unloads, and unloads nothing unless something that the policy wants is being served."""
        try:
            self._meet_policy(self._listing())
        except Exception as error:
            self._report(status_of(error))

    def _meet_policy(self, paths: dict[int, str]) -> None:
        policy, numbers = self.config.model_version_policy, sorted(paths, reverse=True)
        if (choice := policy.WhichOneof("policy_choice")) == "specific":
            numbers = [number for number in numbers if number in policy.specific.versions]
        room = len(numbers) if choice in ("all", "specific") else policy.latest.num_versions or 1
        wanted: list[int] = []
        for number in numbers:  # An older version stands in for a broken one.
            if sum(each in self.servables for each in wanted) < room:
                wanted.append(number)
                self._bring_in(number, paths[number])
        missed = [self._attempts.get(number) for number in wanted if number not in self.servables]
        is_serving = len(missed) < len(wanted)
        self.is_hopeless = bool(wanted) and not is_serving and all(each and each.state == "END" for each in missed)
        if absent := sorted(set(policy.specific.versions) - paths.keys()):
            self._report((errors.NOT_FOUND, f"{self.config.base_path} has no version {absent[0]}"))
        elif not wanted:
            self._report((errors.NOT_FOUND, f"{self.config.base_path} has no numbered version folder"))
        elif missed and (choice == "specific" or not is_serving):
            self.trouble = missed[0].status if missed[0] else (errors.UNAVAILABLE, "A version's files are not ready")
        else:
            self.trouble = OK
        if is_serving:
            self._retire([number for number in self._attempts if number not in wanted])

    def _report(self, trouble: Status) -> None:
        if trouble != self.trouble:
            log(f"Model {self.name}: {trouble[1]}")
        self.trouble = trouble

    def _listing(self) -> dict[int, str]:
        base = self.config.base_path
        files = filesystem.for_path(base)
        is_single = self._options.model == base and (is_web(base) or not files.isdir(base))
        names = [] if is_single else sorted(name.rstrip("/") for name in files.listdir(base))
        numbered = [name for name in names if name.isascii() and name.isdecimal() and int(name) < 2**63]
        if self._options.model == base and (not numbered or contains_saved_model(base)):
            return {1: base}
        if not numbered and contains_saved_model(base):
            message = (
                f"{base} is a SavedModel, not a folder of numbered versions. Move it into {base}/1, or give it as MODEL"
            )
            raise errors.NotFoundError(None, None, message)
        return {int(name): filesystem.join(base, name) for name in numbered}

    def _bring_in(self, number: int, path: str) -> None:
        """Loads a version if it is new or its files have changed, or if it failed and its turn has come."""
        last, is_served, options = self._attempts.get(number), number in self.servables, self._options
        if last and last.status == OK and is_served and last.files[0] == path and monotonic() < last.due:
            return
        files, tries = _files_of(path), 1
        if last and last.files == files and last.status != OK:
            if last.tries > options.max_num_load_retries or monotonic() < last.due:
                return
            tries += last.tries
        elif last and last.files == files and is_served:
            last.due = monotonic() + REMOTE_RECHECK * (not is_local(path))
            return
        elif self.servables:
            sleep(min(SETTLING, options.file_system_poll_wait_seconds))
            if _files_of(path) != files:
                return
        attempt = _Attempt(files, "AVAILABLE" if is_served else "LOADING", tries=tries)
        self._attempts[number] = attempt
        self._try(number, path, attempt)
        metrics.VERSION_LOADS.get_cell(self.name, "ok" if attempt.status == OK else "error").increase_by(1)

    def _try(self, number: int, path: str, attempt: _Attempt) -> None:
        start, options = monotonic(), self._options
        try:
            servable = self._load(self.name, number, path)
            if _files_of(path) != attempt.files:
                raise errors.AbortedError(None, None, f"{path} changed while it was being loaded")
        except Exception as error:
            attempt.status, attempt.due = status_of(error), monotonic() + options.load_retry_interval_micros / 1e6
            if attempt.state == "LOADING" and attempt.tries > options.max_num_load_retries:
                attempt.state = "END"
            log(f"Model {self.name}: version {number} failed to load (try {attempt.tries}). {attempt.status[1]}")
        else:
            self.servables = self.servables | {number: servable}
            attempt.state, attempt.held = "AVAILABLE", weakref.ref(servable)
            log(f"Model {self.name}: version {number} is available, after {monotonic() - start:.1f} s")

    def _retire(self, others: list[int]) -> None:
        for number in others:
            if number in self.servables:
                self.servables = {key: value for key, value in self.servables.items() if key != number}
                log(f"Model {self.name}: version {number} is unloading")
            self._attempts[number].state = "END"
        for number in others[:-ENDED_KEPT]:
            del self._attempts[number]


def not_found(name: str, number: int | None) -> errors.OpError:
    request = f"Latest({name})" if number is None else f"Specific({name}, {number})"
    return errors.NotFoundError(None, None, f"Servable not found for request: {request}")


def _files_of(path: str) -> list[Any]:
    """The path, and the size and time of each file that loading might read."""
    return [path, *([] if is_web(path) else _stats(path, _PARTS, 3))]


def _stats(path: str, starts: tuple[str, ...], depth: int) -> Iterator[tuple[str, int, int]]:
    files = filesystem.for_path(path)
    with suppress(*ABSENT, errors.PermissionDeniedError):  # Loading will report these.
        if not (stat := files.stat(path)).is_directory:
            yield path, stat.length, stat.mtime_nsec
        for name in sorted(files.listdir(path)) if stat.is_directory and depth else ():
            if name.startswith(starts):
                yield from _stats(filesystem.join(path, name), ("",), depth - 1)
