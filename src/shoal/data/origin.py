"""Where a data set's rows came from, exactly enough to find each of them there again."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from urllib.parse import parse_qs, urlencode

import numpy as np

from shoal.data.digests import byte_digests
from shoal.data.readers.options import Options
from shoal.data.rows import Rows, fingerprint
from shoal.inputs.photos import Photos


@dataclass(frozen=True, eq=False)
class Origin:
    source: str  # an absolute path, or a data set's name
    options: Options
    digests: Mapping[str, str]  # of the source's labels and values, unless its rows are files
    positions: np.ndarray  # in the source, of the rows of all the parts in turn

    @classmethod
    def of(cls, source: str, options: Options, parts: Mapping[str, Rows]) -> Origin:
        """For the `parts` as a reader gave them."""
        each, digests = list(parts.values()), {}
        if not are_files(each[0]):
            labels = fingerprint(rows.labels.astype(np.int64) for rows in each)
            digests = {"labels": labels[:8], "values": fingerprint(map(_contents, each))[:8]}
        return cls(source, options, digests, source_positions(each))

    @property
    def reading(self) -> str:
        """The options and the digests as one line, which `parsed_reading` reads back."""
        options = self.options
        given = {"label": options.label, "group": options.group, "ignore": options.ignore}
        fields = {name: value for name, value in given.items() if value}
        fields["skip_bad"] = "yes" if options.skip_bad else "no"
        return urlencode({**fields, **self.digests}, doseq=True, errors="surrogateescape")


def parsed_reading(text: str) -> tuple[Options, dict[str, str]]:
    fields = parse_qs(text, errors="surrogateescape")
    one = {name: values[0] for name, values in fields.items()}
    options = Options(
        label=one.get("label"),
        group=one.get("group"),
        ignore=tuple(fields.get("ignore", ())),
        skip_bad=one.get("skip_bad") == "yes",
    )
    return options, {name: one[name] for name in ("labels", "values") if name in one}


def source_positions(parts: Iterable[Rows]) -> np.ndarray:
    """Parts that lie in one source may be interleaved there. Others follow one another."""
    each = list(parts)
    if any(rows.source is not each[0].source for rows in each):
        return np.arange(sum(map(len, each)))
    return np.argsort(np.argsort(np.concatenate([rows.index for rows in each]), kind="stable"))


def are_files(rows: Rows) -> bool:
    """Such rows are known by their names, so others may be added or removed."""
    return isinstance(rows.source, Photos) and isinstance(rows.source.files[0], str)


def _contents(rows: Rows) -> np.ndarray:
    """A digest of each row that does not depend on the size at which photos are decoded."""
    if not isinstance(rows.source, Photos):
        return rows.hashes()
    files = (rows.source.files[i] for i in rows.index.tolist())
    return byte_digests(file if isinstance(file, bytes) else b"" for file in files)
