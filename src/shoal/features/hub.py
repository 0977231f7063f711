"""Hugging Face's client, with its telemetry off, and downloads that give up quickly."""

import os
from pathlib import Path
from typing import Any

PATIENCE = 5  # seconds that the hub has for its first answer


class OfflineError(ValueError):
    """A backbone is not on this machine, and the hub cannot be reached to download it."""


def client() -> Any:
    """`huggingface_hub`. Call this before importing anything else that imports it."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # read once, as the library starts
    import huggingface_hub

    return huggingface_hub


def is_switched_off() -> bool:
    """Whether HF_HUB_OFFLINE forbids downloads."""
    client()
    from huggingface_hub import constants

    return bool(constants.HF_HUB_OFFLINE)


def cached_file(name: str, file: str, revision: str | None) -> Path | None:
    """A file of the model `name` in the hub's cache, if it is there. This makes no network call."""
    found = client().try_to_load_from_cache(name, file, revision=revision)
    return Path(found) if isinstance(found, str) else None


def fetch(name: str, file: str, revision: str | None) -> Path:
    """The same, after a download if need be. `revision` is a commit, or None for the latest."""
    hub, path = client(), cached_file(name, file, revision)
    if path and revision:
        return path
    try:  # a download would retry for a minute or more, so first ask once
        hub.get_hf_file_metadata(hub.hf_hub_url(name, file, revision=revision), timeout=PATIENCE)
    except Exception as error:  # whose types belong to whichever HTTP library the client uses
        if path:
            return path
        if revision is None and isinstance(error, hub.errors.RepositoryNotFoundError):
            raise ValueError(
                f"the backbone {name} is neither a folder nor a model that the hub offers"
            ) from error
        raise _offline(name, error) from error
    try:
        with hub.utils.disable_progress_bars():
            return Path(hub.hf_hub_download(name, file, revision=revision))
    except Exception as error:
        if isinstance(error, OSError) and error.errno:  # such as a full disk
            raise
        raise _offline(name, error) from error


def first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def _offline(name: str, error: Exception) -> OfflineError:
    cause = "HF_HUB_OFFLINE is set" if is_switched_off() else first_line(error)
    return OfflineError(
        f"the backbone {name} is not on this machine, and cannot be downloaded ({cause}); "
        "try again online, or copy the Hugging Face cache from a machine that has it"
    )
