"""Whole copies of a journal: importing a bundle, and backing a live store up."""

from contextlib import closing
from pathlib import Path

from ...domain.errors import Conflict, Invalid
from ...domain.events import read_event
from ...domain.notes import Checkpoint
from ..store import log
from ..store.folder import Folder, replacing
from ..store.recorder import Recorder
from ..store.tree import keep_checkpoint, latest_checkpoint
from .reading import open_bundle


def import_bundle(path: Path, folder: Folder, key: str | None = None) -> tuple[int, Checkpoint]:
    """Gives the count of events, and their checkpoint. Opening the store builds its views."""
    with open_bundle(path) as bundle:
        checkpoint = bundle.survey.checkpoint
        assert checkpoint
        if not bundle.survey.is_whole:
            raise Invalid(f"{path} holds only a part of a journal, and import needs a whole one")
        if key and not checkpoint.is_signed_by(key):
            raise Invalid(f"{path} is not signed by that key")
        with folder.setting_up(), closing(Recorder(folder.journal)) as target:
            if not target.begin() or target.last_position(log.LOG, locked=True) >= 0:
                raise Conflict(f"{folder.path} holds a journal already; name a new folder")
            events = target.load(read_event(row[-1]) for row in bundle.recorder.rows_by_stream())
            keep_checkpoint(target.views_to_write, checkpoint, is_copy=True)
            target.commit()
    return events, checkpoint


def back_up(recorder: Recorder, out: Path) -> int:
    """Gives how many events the copy holds. It is marked, so that it goes on as a new log."""
    with replacing(out) as draft:
        recorder.copy_to(draft)
        with closing(Recorder(draft)) as copy:
            if checkpoint := latest_checkpoint(copy.views):
                keep_checkpoint(copy.views_to_write, checkpoint, is_copy=True)
            return copy.max_notification_id() or 0
