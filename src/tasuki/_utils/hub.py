"""Model files from the Hugging Face Hub, and the cache of what is made from them."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tasuki.errors import MissingExtra, TasukiError


def cache_folder() -> Path:
    """Where converted models and fitted routers are kept."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("TASUKI_CACHE_DIR") or user_cache_path("tasuki")).absolute()


def hub_path(repo: str, files: str | Sequence[str], *, extra: str) -> Path:
    """The local path of one file of `repo` or, for a list of patterns, of a folder with their matches.

    It blocks while it downloads, and makes no request at all for what is cached. `extra` is the extra
    to name if the Hub's client is missing.
    """
    try:
        import huggingface_hub as hub
        from huggingface_hub import constants, errors
    except ImportError as error:
        raise MissingExtra(f"Downloading {repo!r}", extra) from error

    # The client reads its environment once, on import, which may have happened already.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    fetch = (
        partial(hub.hf_hub_download, repo, files)
        if isinstance(files, str)
        else partial(hub.snapshot_download, repo, allow_patterns=list(files))
    )
    try:
        with contextlib.suppress(FileNotFoundError, errors.CachedRepoTreeNotFoundError):
            if not isinstance(files, str):
                hub.get_cached_repo_tree(repo)  # without this listing, a partial folder passes for whole
            return Path(str(fetch(local_files_only=True)))
        print(f"Downloading {files if isinstance(files, str) else 'files'} of {repo}...", file=sys.stderr)
        return Path(str(fetch()))
    except Exception as error:  # the client lets the errors of its HTTP and transfer libraries through
        raise TasukiError(
            f"Could not download {repo!r} from the Hugging Face Hub. Check its name and your connection, "
            f"set HF_TOKEN if it is private, or give the path of a local copy. The cause: {error}"
        ) from error
