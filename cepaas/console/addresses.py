"""Where things are. NiceGUI adds `ROOT` to the addresses that its links and `ui.navigate` are given."""

from urllib.parse import quote, urlencode

ROOT = "/console"
SIGN_IN = "/sign-in"
SIGN_OUT = "/sign-out"
SET_PASSWORD = "/set-password"
DOWNLOAD = "/download"
STATIC = "/static"


def path(*segments: object, **query: object) -> str:
    """Each segment stays one segment, whatever it holds. Parameters that are None or empty are left out."""
    quoted = "".join(f"/{quote(str(segment), safe='')}" for segment in segments)
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{quoted}?{urlencode(given)}" if given else quoted
