"""`nodeopt doctor`: what stands between this installation and its pull requests."""

import typer

from bot.cli.options import (
    DATA_DIR,
    SERVER_CONFIG,
    DataDirOption,
    Format,
    FormatOption,
    ServerConfigOption,
)


def doctor(
    config: ServerConfigOption = SERVER_CONFIG,
    data_dir: DataDirOption = DATA_DIR,
    output: FormatOption = Format.TEXT,
) -> None:
    """Check the App, database, tools, repositories and inputs. Run it where the server runs."""
    import asyncio

    from bot.doctor import examine
    from renderers import checkup as views

    checkup = asyncio.run(examine(config, data_dir))
    view = output.choose(views.as_text, views.as_markdown, views.as_json)
    print(view(checkup))
    if checkup.failed:
        raise typer.Exit(1)
