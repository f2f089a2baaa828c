"""Complex event processing for IoT. `replay` runs an app over recorded readings, with no server."""

from cepaas.formats.records import ReadingWarning
from cepaas.language.errors import QueryError
from cepaas.replaying import replay

__version__ = "0.1.0"
__all__ = ["QueryError", "ReadingWarning", "__version__", "replay"]
