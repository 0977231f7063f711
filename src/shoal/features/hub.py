"""Hugging Face's client, with its telemetry off, and downloads that give up quickly."""

import os
from pathlib import Path
from typing import Any

# Some mirrors have their users set timeouts of decades. The client overflows at about 25 days.
LONGEST_WAIT = 7 * 24 * 3600  # seconds


class OfflineError(ValueError):
    """A backbone is not on this machine, and cannot be downloaded."""


def client() -> Any:
    """`huggingface_hub`. Call this before using anything that may call the hub."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # which its downloader, hf_xet, reads too
    import huggingface_hub
    from huggingface_hub import constants

    constants.HF_HUB_DISABLE_TELEMETRY = True  # the caller may have imported the library earlier
    constants.HF_HUB_DISABLE_SYMLINKS_WARNING = True  # on Windows; one revision needs no links
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_WAIT)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, LONGEST_WAIT)
    return huggingface_hub


def is_switched_off() -> bool:
    """Whether HF_HUB_OFFLINE forbids downloads."""
    return bool(client().constants.HF_HUB_OFFLINE)


def cached_file(name: str, file: str, revision: str | None) -> Path | None:
    """A file of the model `name` in the hub's cache, if it is there. This makes no network call."""
    try:
        found = client().try_to_load_from_cache(name, file, revision=revision)
    except ValueError, OSError:  # no name for a model, or another user's cache
        return None
    return Path(found) if isinstance(found, str) else None


def fetch(name: str, file: str, revision: str | None) -> Path:
    """The same, after a download if need be. `revision` is a commit, or None for the latest."""
    hub, path = client(), cached_file(name, file, revision)
    if path and revision:
        return path
    try:
        # A download would retry for a minute or more, so first ask once.
        url = hub.hf_hub_url(name, file, revision=revision)
        hub.get_hf_file_metadata(url, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT)
        with hub.utils.disable_progress_bars():
            return Path(hub.hf_hub_download(name, file, revision=revision))
    except Exception as error:  # whose types belong to whichever HTTP library the client uses
        if path:
            return path
        raise _explained(error, name, file, revision) from error


def first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def _explained(error: Exception, name: str, file: str, revision: str | None) -> ValueError:
    errors, constants = client().errors, client().constants
    status = getattr(getattr(error, "response", None), "status_code", None)
    is_absent = isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError)
    if revision is None and is_absent and not isinstance(error, errors.GatedRepoError):
        return ValueError(
            f"the backbone {name} is neither a folder nor a model that the hub offers"
        )
    if isinstance(error, errors.RemoteEntryNotFoundError):
        return ValueError(f"cannot load the backbone {name}: it has no {file}")

    cause = first_line(error)
    advice = "try again online, or copy the Hugging Face cache from a machine that has it"
    if is_switched_off():
        cause = "HF_HUB_OFFLINE is set"
    elif status in (401, 403):
        advice = "accept any terms on its page, and renew your token with: hf auth login"
    elif isinstance(error, OSError) and error.errno:  # a full disk, or a read-only one
        advice = f"make room in {constants.HF_HUB_CACHE}, or set HF_HUB_CACHE to a writable folder"
    return OfflineError(
        f"the backbone {name} is not on this machine, and cannot be downloaded ({cause}); {advice}"
    )
