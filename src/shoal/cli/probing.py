"""`shoal probe`: what it does, and what it says."""

import sys
from collections.abc import Sequence
from dataclasses import replace

from shoal.cli.drawing import progress_bars, show
from shoal.cli.loading import describe, require_device
from shoal.cli.options import Common, Reading
from shoal.cli.running import as_asked
from shoal.cli.terminal import say
from shoal.compute.limits import limit_threads
from shoal.data.readers.options import Options
from shoal.workflows import outputs
from shoal.workflows import probe as probing
from shoal.workflows.probe_sources import sources
from shoal.workflows.provenance import provenance


def probe(readings: Sequence[Reading], shots: str | None, draws: int, common: Common) -> None:
    names = [reading.data for reading in readings]
    protocol = probing.Protocol(
        probing.parse_shots(shots, names), draws, common.seed, common.device
    )
    require_device(common)
    lines: list[probing.Probed] = []
    origins = []
    test_labels: dict[str, list[str]] = {}
    try:
        with limit_threads(common.threads), progress_bars() as tasks:
            options = as_asked(Options(), readings[0], tasks)
            for source in sources(names, options):
                data = source.load(options, probing.SplitterByPlace(common.seed))
                describe(data)
                test_labels[data.name] = data.classes[data.y_test].astype(str).tolist()
                for remark in probing.remarks(data, protocol):
                    say(remark)
                for line in probing.probe(data, protocol, tasks):
                    lines.append(line)
                origins.append(provenance(data))
                del data  # before the next is read
    except BaseException:
        if lines:
            show(replace(probing.comparison(lines), title="The results so far"), stderr=True)
        raise
    for remark in probing.on_different_tests(test_labels):
        say(remark)
    if not common.json:
        return show(probing.comparison(lines))
    results = {
        "results": [line.as_json() for line in lines],
        "draws": draws,
        "seed": common.seed,
        "data": [origin["data"] for origin in origins],
        "versions": origins[0]["versions"],
    }
    sys.stdout.write(outputs.as_json(results))
