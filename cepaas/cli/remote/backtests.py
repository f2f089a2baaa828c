import typer

commands = typer.Typer(help="Run a draft over past readings.")


@commands.callback()
def backtests() -> None:
    pass
