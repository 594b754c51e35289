"""Reads many streams with one query."""

from collections.abc import Iterator
from itertools import chain, groupby
from operator import itemgetter

from sqlalchemy import bindparam, column, select, table

from ...domain import limits
from .recorder import Recorder

_events = table("stored_events", *map(column, ("originator_id", "originator_version", "state"))).c
_OF_STREAMS = (
    select(_events.originator_id, _events.state)
    .where(_events.originator_id.in_(bindparam("streams", expanding=True)))
    .order_by(_events.originator_id, _events.originator_version)
)
_BATCH_BYTES = limits.MIB
_PAGE = 64


def streams_in_batches(recorder: Recorder, streams: list[str]) -> Iterator[dict[str, list[bytes]]]:
    """Whole streams as they are stored, about a MiB at a time. One that is missing is empty."""
    for portion in recorder.portions(streams, _BATCH_BYTES):
        yield from _batches(recorder, portion)


def _batches(recorder: Recorder, streams: list[str]) -> Iterator[dict[str, list[bytes]]]:
    while streams:
        batch: dict[str, list[bytes]] = {}
        size = 0
        # Closed before the caller goes on, or it would pin the connection to an old snapshot.
        with recorder.views.execute(_OF_STREAMS, {"streams": streams}) as result:
            for stream, rows in groupby(
                chain.from_iterable(result.partitions(_PAGE)), itemgetter(0)
            ):
                batch[stream] = list(map(itemgetter(1), rows))
                if (size := size + sum(map(len, batch[stream]))) > _BATCH_BYTES:
                    break
            else:
                batch = {stream: batch.get(stream, []) for stream in streams}
        streams = [stream for stream in streams if stream not in batch]
        yield batch
