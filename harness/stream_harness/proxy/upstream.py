"""The server behind the proxy, and how its URLs map to the proxy's."""

import ssl
from os import PathLike
from urllib.parse import SplitResult, quote, urljoin, urlsplit

from stream_harness.model.errors import InputError, UsageError
from stream_harness.proxy.egress import ForwardProxy, forward_proxy_for

_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}
_URL_PUNCTUATION = "%/:?@!$&'()*+,;=[]"


class Upstream:
    """Parsed once, and shared by any number of proxies. A proxy's root stands for `url`."""

    def __init__(self, url: str, ca_file: str | PathLike[str] | None = None) -> None:
        try:
            parts = urlsplit(url)
            self.host, self.port = _origin(parts)
            self.authority = parts.netloc.encode("idna")
        except ValueError:
            raise UsageError(
                "the upstream must be a URL such as http://127.0.0.1:2024 or https://host/path"
            ) from None
        if "@" in parts.netloc:
            raise UsageError("give credentials in a header, not in the upstream's URL")
        self.url = url
        self.name = parts.netloc
        # Where the host was last reached, which saves a look-up for each connection.
        self.address = self.host
        self.ssl = _context(ca_file) if _PORTS[parts.scheme] == 443 else None
        scheme = "https" if self.ssl else "http"
        self.via = forward_proxy_for(scheme, self.host, self.port)
        self._base = f"{scheme}://{parts.netloc}"
        self._path = quote(parts.path, _URL_PUNCTUATION) or "/"
        self._prefix = self._path.rstrip("/")
        self._query = quote(parts.query, _URL_PUNCTUATION)

    def forwarder(self, websocket: bool) -> ForwardProxy | None:
        """The forward proxy, if it takes the request itself. TLS and WebSockets need a tunnel."""
        return None if self.ssl or websocket else self.via

    def target(self, url: str) -> str:
        """What to ask the upstream for, when a client asks the proxy for this path and query."""
        if not (self._prefix or self._query):
            return url
        path, _, query = url.partition("?")
        path = self._path if path == "/" else self._prefix + _without_dot_segments(path)
        given = {pair.partition("=")[0] for pair in query.split("&")}
        ours = [pair for pair in self._query.split("&") if pair.partition("=")[0] not in given]
        query = "&".join(filter(None, [*ours, query]))
        return f"{path}?{query}" if query else path

    def relocate(self, location: str, url: str, *, redirect: bool) -> str:
        """A Location from the response to `url`, as the proxy's client must be given it.

        A path from the proxy's root is right both when resolved and when appended to its URL.
        """
        if not self._prefix and location.startswith("/") and not location.startswith("//"):
            return location
        try:
            absolute = urljoin(self._base + self.target(url), location)
            parts = urlsplit(absolute)
            if _origin(parts) != (self.host, self.port):
                return location
        except ValueError:
            return location
        path = parts.path or "/"
        inner = "/" if path == self._path else path.removeprefix(self._prefix)
        is_path = inner.startswith("/") and not inner.startswith("//")
        if is_path and self.target(inner).partition("?")[0] == path:
            return SplitResult("", "", inner, parts.query, parts.fragment).geturl()
        # A server that does not know its prefix means the path to be appended. A redirect never is.
        return absolute if redirect else location


def path_and_query(target: str) -> str | None:
    """A request's target without any scheme and host; None if it names no path."""
    if target.startswith("/"):
        return target
    scheme, found, rest = target.partition("://")
    if not found or scheme.lower() not in _PORTS:
        return None
    place, mark, query = rest.partition("?")
    return f"/{place.partition('/')[2]}{mark}{query}"


def _origin(parts: SplitResult) -> tuple[str, int]:
    if parts.scheme not in _PORTS or not parts.hostname:
        raise ValueError
    return parts.hostname, parts.port or _PORTS[parts.scheme]


def _without_dot_segments(path: str) -> str:
    segments: list[str] = []
    for segment in path.split("/")[1:]:
        dots = segment.lower().replace("%2e", ".")
        if dots == "..":
            del segments[-1:]
        elif dots != ".":
            segments.append(segment)
    return "/" + "/".join(segments)


def _context(ca_file: str | PathLike[str] | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except ssl.SSLError:
        raise InputError(ca_file, "it holds no certificate in PEM form") from None
    except OSError as error:
        raise InputError(ca_file, error.strerror or str(error)) from None
    context.set_alpn_protocols(["http/1.1"])
    return context
