"""`callosity doctor`."""

from dataclasses import asdict

from typer import Exit

from callosity.cli import options
from callosity.cli.output import print_json, print_table


def doctor(models: options.Models = None, as_json: options.Json = False) -> None:
    """Say what is installed, what will be used and why, and how to get what is missing."""
    from callosity.engine.backends import diagnosis
    from callosity.engine.bundles.bundle import open_bundle

    bundle = open_bundle(models)
    facts = diagnosis.installed() | {"bundle": f"{bundle.manifest.name}, model {bundle.model_id}"}
    trials = list(diagnosis.trials(bundle))
    chosen = next((trial for trial in trials if trial.problem is None), None)
    if as_json:
        print_json(
            {
                "installed": facts,
                "backends": list(map(asdict, trials)),
                "auto": chosen and asdict(chosen),
            }
        )
    else:
        print_table(list(facts.items()))
        print("\nBackends, in order of preference:")
        print_table(
            [[t.backend, t.device, t.problem or "passes the golden check"] for t in trials], "  "
        )
        print(
            f"\nauto uses {chosen.backend} on {chosen.device}, the first that passes."
            if chosen
            else "\nNo backend runs."
        )
    raise Exit(int(chosen is None))
