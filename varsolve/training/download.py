"""Fetching the files of a data set."""

import hashlib
import logging
import os
import shutil
import urllib.request
from collections.abc import Mapping
from http.client import HTTPException
from pathlib import Path

from varsolve.errors import InputError
from varsolve.files import replacing

_log = logging.getLogger(__name__)


def download(site: str, checksums: Mapping[str, str], folder: Path) -> None:
    """Put each file into the folder once its MD5 sum is the published one. VARSOLVE_MIRROR replaces the site."""
    mirror = os.environ.get("VARSOLVE_MIRROR")
    site = f"{mirror.rstrip('/')}/" if mirror else site
    missing = dict(checksums)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, checksum in checksums.items():
            _log.info("downloading %s%s", site, name)
            with urllib.request.urlopen(site + name, timeout=30) as response, replacing(folder / name) as file:
                shutil.copyfileobj(response, file)
                file.flush()
                if hashlib.md5(Path(file.name).read_bytes(), usedforsecurity=False).hexdigest() != checksum:
                    raise OSError("its checksum is not the published one")
            del missing[name]
    except (OSError, HTTPException, ValueError) as error:
        raise InputError(
            f"cannot download {site}{next(iter(missing))} ({error}); "
            f"put {', '.join(missing)} into {folder.resolve()}, or point --data-dir at a copy"
        ) from None
