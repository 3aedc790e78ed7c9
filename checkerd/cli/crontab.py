"""Carries out `checker import crontab`."""

from pathlib import Path

from checkerd.api.options import Request
from checkerd.base.errors import Refused
from checkerd.cli.terminal import complain, print_json, print_table
from checkerd.config.settings import load_settings
from checkerd.tools.crontab.folder import Import, plan_imports, write_imports
from checkerd.tools.crontab.jobs import read_jobs
from checkerd.tools.crontab.procedure import default_warnings
from checkerd.tools.crontab.report import ImportReport
from checkerd.tools.crontab.sources import read_sources


def import_crontabs(request: Request, files: tuple[str, ...], out: str, system: bool, user: str | None) -> None:
    settings, report, folder = load_settings(request.config), ImportReport(), Path(out)
    jobs = [job for source in read_sources(files, report) for job in read_jobs(source, system, user, report)]
    complain("\n".join(dict.fromkeys(report.warnings)), label="warning")
    if not jobs and not report.problems:
        report.problems.append(f"there are no jobs in {', '.join(files)}")
    report.refuse_if_any_problem()
    try:
        imports = plan_imports(jobs, folder, settings.defaults, report)
        report.refuse_if_any_problem()
        write_imports(imports, folder)
    except OSError as error:
        raise Refused(f"cannot write in {folder}: {error.strerror}\nnothing was written") from None
    complain("\n".join(default_warnings(settings.defaults.config, jobs)), label="warning")
    # Before the list, which a closed pipe may cut short.
    complain(_reminder(folder, Path(settings.places.procedures_dir)))
    if request.as_json:
        print_json(list(map(_record, imports)))
    else:
        print_table(("FILE", "RESULT", "SCHEDULE", "USER", "FROM"), map(_row, imports))


def _record(each: Import) -> dict[str, object]:
    job, path, content = each
    origin = {"schedule": job.schedule, "user": job.user, "source": job.source.shown, "line": job.entry.line}
    return {"name": path.stem, "path": str(path), "written": content is not None} | origin


def _row(each: Import) -> tuple[str, ...]:
    job, path, content = each
    result = "written" if content else "already there"
    return str(path), result, job.schedule or "", job.user, f"{job.source.shown}:{job.entry.line}"


def _reminder(folder: Path, watched: Path) -> str:
    if folder.resolve() == watched.resolve():
        when = f"now: the daemon watches {watched}, so each job runs twice until you do"
    else:
        when = f"when you move the procedures to {watched}, or each job will run twice"
    return f"cron still runs the original jobs. Comment them out {when}"
