import typer

commands = typer.Typer(help="Open alarms, and what to do about them.")


@commands.callback()
def alarms() -> None:
    pass
