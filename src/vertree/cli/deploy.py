"""The command that writes a Docker Compose bundle."""

from pathlib import Path
from typing import Annotated

import typer

from vertree.cli.flags import AsJson, Overwrite, ScenarioPath, pair
from vertree.cli.output import print_json, print_table, say, say_notes
from vertree.core.settings.toml import load
from vertree.core.system.folders import new_folder


def deploy(
    scenario: ScenarioPath,
    *,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the bundle goes.")],
    party: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this party, for its own host.")
    ] = None,
    address: Annotated[
        list[str] | None,
        typer.Option(metavar="OWNER=HOST:PORT", help="With --party: where an owner is reached."),
    ] = None,
    rootless: Annotated[
        bool, typer.Option("--rootless", help="For rootless Docker or Podman.")
    ] = False,
    serve: Annotated[bool, typer.Option("--serve", help="Also score on request.")] = False,
    service_host: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST", help="With --serve: a name that applications call it by."),
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write a Docker Compose bundle for a scenario.

    Example: vertree deploy demo/scenario.toml --out bundle
    """
    from vertree.scenarios.deploy.bundles import COMPOSE_FILE, Bundle
    from vertree.scenarios.deploy.edits import UNEDITED_COPIES
    from vertree.scenarios.scenario import Scenario

    addresses = dict(pair(text, "--address", "OWNER=HOST:PORT") for text in address or ())
    bundle = Bundle(load(Scenario, scenario), party, addresses, rootless, serve, service_host or ())
    with new_folder(out, overwrite, COMPOSE_FILE, UNEDITED_COPIES) as folder:
        fingerprints, notes = bundle.write(folder, earlier=out)
    say_notes(notes)
    if as_json:
        print_json({"compose": str(out / COMPOSE_FILE), "fingerprints": fingerprints})
        return
    print_table([["party", "fingerprint"], *map(list, fingerprints.items())], text_columns=2)
    if party:
        others = ", ".join(f"{name}.pem" for name in bundle.everyone if name != party)
        say(f"hand {out / party / 'identity' / 'certificate.pem'} to the other parties")
        say(f"put theirs in {out / party / 'peers'} as {others}")
    if party != "coordinator":
        say_notes(["each party is set down as its own organisation; correct config.toml if not so"])
    if answering := bundle.answering_owner:
        say(f"applications need the token and certificate.pem in {out / answering / 'service'}")
    if not serve:
        say(f"then, in {out}: docker compose up --build")
    elif "coordinator" in bundle.parties:
        say(f"then, in {out}: docker compose run --build --rm coordinator, which trains")
        say("and then, to serve: docker compose up --build --detach")
    else:
        say(f"then, in {out}: docker compose up --build --detach")
