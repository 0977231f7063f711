"""`shoal audit`: what it does, and what it says."""

from shoal.cli import photos
from shoal.cli.drawing import progress_bars
from shoal.cli.loading import describe, load_to_train
from shoal.cli.options import Common, Reading
from shoal.cli.running import finish
from shoal.cli.terminal import say
from shoal.compute.limits import limit_threads
from shoal.workflows import outputs
from shoal.workflows.audit import page as audit_page
from shoal.workflows.audit.job import audit_data
from shoal.workflows.folder import RunFolder


def audit(reading: Reading, common: Common) -> None:
    folder = RunFolder(common.out, common.overwrite, "audit")
    with folder, limit_threads(common.threads), progress_bars() as tasks:
        data, problem = load_to_train(reading, common, tasks, splitter=None)
        describe(data)
        embedded = photos.embedded(data, reading, problem.pretrained, tasks)
        folder.claim(f"{data.name}-audit")
        found = audit_data(data, reading.features, embedded, common.seed, tasks)
        table, results = folder.path / outputs.ROWS, found.as_json() | {"seed": common.seed}
        folder.save(audit_page.page(found, table), results, rows=found.as_csv())
    tables = [audit_page.suspects_table(found)] if len(found.suspects) else []
    finish(folder, results, tables, common)
    for line in (audit_page.verdict(found), *audit_page.warnings(found)):
        say(line)
    for advice in audit_page.advice(found, table):
        say(f"{advice.text} Run: {advice.command_line}" if advice.command else advice.text)
