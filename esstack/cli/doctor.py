from dataclasses import asdict

import click

from esstack.cli import options


@options.command()
@options.llm_options
@options.common_options
def doctor(as_json: bool) -> None:
    """Say what this set-up can do, and how to mend what it cannot."""
    from esstack.cli.checkup import check_up
    from esstack.core.frames import aligned

    checks = check_up(options.load_settings())
    healthy = all(check.ok for check in checks)
    table = [["ok" if check.ok else "FAILED", check.name, check.detail] for check in checks]
    options.show(as_json, {"ok": healthy, "checks": [asdict(check) for check in checks]}, aligned(table, 3))
    if not healthy:
        raise click.exceptions.Exit(1)
