"""History as a file to download, written as it is read."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any, Literal

from fastapi import Query
from fastapi.responses import StreamingResponse

from cepaas.formats import sheets

Format = Annotated[Literal["jsonl", "csv"], Query(alias="format", description="JSON Lines or CSV.")]

_MEDIA_TYPES = {"jsonl": "application/jsonl", "csv": "text/csv"}
_CHUNK_BYTES = 64 * 1024

# For a route's decorator.
DOWNLOAD: dict[str, Any] = {
    "response_class": StreamingResponse,
    "responses": {200: {"content": {each: {"schema": {"type": "string"}} for each in _MEDIA_TYPES.values()}}},
}


def download(name: str, file_format: str, documents: Iterable[bytes], columns: Sequence[str]) -> StreamingResponse:
    """`documents` are JSON objects, each on one line. A CSV has these `columns` of them, and then their data."""
    lines = sheets.lines(documents, columns) if file_format == "csv" else (each + b"\n" for each in documents)
    headers = {"Content-Disposition": f'attachment; filename="{name}.{file_format}"'}
    return StreamingResponse(_in_chunks(lines), media_type=_MEDIA_TYPES[file_format], headers=headers)


def _in_chunks(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Each piece of an answer costs a trip to a thread."""
    chunk = bytearray()
    for line in lines:
        chunk += line
        if len(chunk) >= _CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)
