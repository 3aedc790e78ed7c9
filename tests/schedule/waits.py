"""Shortens the wait for a step of the clock, so that a test need not sit it out."""


def confirm_steps_after(site, seconds):
    """Makes any step of the clock count once it has lasted for `seconds`, in programs started from now on."""
    (folder := site.root / "python").mkdir(exist_ok=True)
    (folder / "sitecustomize.py").write_text(
        f"from checkerd.base import confirmed_clock\nconfirmed_clock._LONGEST_WAIT = {seconds}\n"
    )
    site.env["PYTHONPATH"] = str(folder)
