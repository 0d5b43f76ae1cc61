"""Sends plain-text messages through Apprise, to URLs that only the environment knows."""

import hashlib
import logging
import os
import re
from dataclasses import dataclass, field

from fftree.errors import FFTreeError

DEFAULT_URLS_VARIABLE = "FFTREE_NOTIFY_URLS"

# Control characters but for tab and newline, the marks that reorder text, and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` with whatever could drive a terminal spelled out, as in `\\x1b`."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


@dataclass(frozen=True)
class Destination:
    """One Apprise URL. It holds a secret, so it is shown by `name` and stored by `key`."""

    name: str
    url: str = field(repr=False)

    @property
    def key(self) -> str:
        return hashlib.pbkdf2_hmac("sha256", self.url.encode(), b"fftree", 20_000).hex()

    def send(self, title: str, body: str) -> None:
        import apprise

        logging.getLogger("apprise").propagate = False  # its warnings quote URLs
        # Without these, messages would load Apprise's icons from the web.
        asset = apprise.AppriseAsset(app_id="fftree", image_url_mask="", image_url_logo="")
        service = apprise.Apprise.instantiate(self.url, asset=asset)
        if service is None:
            raise FFTreeError(
                f"{self.name} is not an Apprise URL, such as mailtos://..., slack://... or "
                "jsons://host/path. Correct it; several URLs are separated by spaces."
            )
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:  # the service would refuse it
            service.overflow_mode = apprise.OverflowMode.SPLIT
        sender = apprise.Apprise(service, asset=asset)
        if not sender.notify(printable(body), printable(title), body_format="text"):
            raise FFTreeError(
                f"{self.name} did not accept the notification. "
                "Check the address, its credentials and the network."
            )


def destinations(variable: str) -> list[Destination]:
    """The URLs in an environment variable. Only the default variable may be unset."""
    urls = dict.fromkeys(os.environ.get(variable, "").split())
    if not urls and variable != DEFAULT_URLS_VARIABLE:
        raise FFTreeError(
            f"Nobody was notified: notify.urls_env names {variable}, which is not set. "
            "Set it to one or more Apprise URLs."
        )
    return [Destination(f"URL {n} in {variable}", url) for n, url in enumerate(urls, 1)]
