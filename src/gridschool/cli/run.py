"""`gridschool` without a command: a single run or a sweep, with Hydra's flags."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import hydra
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from gridschool.cli import COMMANDS
from gridschool.cli.arguments import CommandParser
from gridschool.config.resources import get_available_cpus
from gridschool.integrations.hydra.composer import ComposedConfig, ConfigComposer
from gridschool.integrations.hydra.interpolation import (
    get_job_config,
    resolve_directory,
    set_hydra_config,
    to_dict_config,
)
from gridschool.integrations.hydra.job_values import get_job_values
from gridschool.integrations.hydra.overrides import get_boundary_overrides
from gridschool.utils.builtin_config import CONFIG_MODULE
from gridschool.utils.dotted_keys import flatten_config, get_override_key
from gridschool.utils.errors import InputError, format_exception, suggest_name

_HELP_TEMPLATE = """\
gridschool trains reinforcement learning agents on MiniGrid's BabyAI levels.

  gridschool [key=value ...]    Make one run.
  gridschool -m key=a,b [...]   Run a sweep.
{commands}

Each command has its own --help. Choose an option of a group with group=option:

{groups}

Override any of these keys with key=value:

{config}
--cfg job prints the config and runs nothing, and --config-dir DIR adds your own configs and modules.
Use --hydra-help to see Hydra's other flags."""


def main(arguments: Sequence[str]) -> None:
    args = _parse_arguments(arguments)
    if args.hydra_help or args.version or args.info or args.shell_completion:
        # Hydra handles these flags itself. It reads them from `sys.argv`, and runs no job.
        hydra.main(f"pkg://{CONFIG_MODULE}", "config")(_reject_job)()
        return
    for argument in args.overrides:
        if "=" not in argument and (hint := suggest_name(argument, COMMANDS)):
            raise InputError(f"'{argument}' is not a command or an override.{hint} Overrides look like key=value.")
    composer = ConfigComposer(args.config_dir, args.config_name, args.config_path)
    overrides = [composer.normalize_override(override) for override in args.overrides]
    swept_keys = composer.find_swept_keys(overrides)
    for key in swept_keys:
        if key.startswith("hydra"):
            raise InputError(f"{key} is a setting of Hydra itself, and cannot be swept.")
    if not (args.help or args.cfg):
        _launch_jobs(composer, overrides, args.multirun, arguments)
        return
    if swept_keys:
        raise InputError(f"--cfg and --help show one job, so give {swept_keys[0]} one value.")
    config_text = _format_config(composer.compose(overrides), args)
    if args.help:
        print(_format_help(composer, config_text))
    else:
        sys.stdout.write(config_text)


def _parse_arguments(arguments: Sequence[str]) -> Namespace:
    parser = CommandParser("", "", add_help=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--help", "-h", action="store_true")
    parser.add_argument("--multirun", "-m", action="store_true")
    parser.add_argument("--run", "-r", action="store_true")
    parser.add_argument("--resolve", action="store_true")
    parser.add_argument("--hydra-help", action="store_true")
    parser.add_argument("--version", action="store_true")
    parser.add_argument("--shell-completion", "-sc", action="store_true")
    parser.add_argument("--config-dir", "-cd")
    parser.add_argument("--config-name", "-cn")
    parser.add_argument("--config-path", "-cp")
    parser.add_argument("--package", "-p")
    parser.add_argument("--cfg", "-c", choices=["job", "hydra", "all"])
    parser.add_argument("--info", "-i", nargs="?", const="all")
    args = parser.parse_intermixed_args(arguments)
    if (args.resolve or args.package) and not (args.cfg or args.help):
        raise InputError("--resolve and --package require --cfg.")
    return args


def _reject_job(_config: DictConfig) -> None:
    raise AssertionError("Hydra handles these flags without running a job")


def _resolve_for_display(composed: ComposedConfig) -> DictConfig:
    """Return the config that would run. An invalid one is resolved as far as possible, and its error is printed."""
    from gridschool.integrations.hydra import jobs  # noqa: PLC0415 (start-up cost)
    from gridschool.integrations.hydra.worker import has_local_launcher  # noqa: PLC0415 (start-up cost)

    is_local = has_local_launcher(composed.config.hydra)
    config = composed.config
    try:
        composed = jobs.fill_referenced_keys(composed, is_local)
        jobs.set_output_directory(composed, resolve_directory(config, "hydra.run.dir").absolute())
        requested, run_spec = jobs.build_job_spec(composed, is_local)
        config = OmegaConf.masked_copy(config, "hydra")
        with open_dict(config):
            config.update(to_dict_config(run_spec.config))
        # The machine check would connect to ML-Agents' trainer.
        jobs.check_job_spec(composed, requested, run_spec, is_local=False)
    except InputError as error:
        print(f"gridschool: This config cannot run. {error}", file=sys.stderr)
    return config


def _format_config(composed: ComposedConfig, args: Namespace) -> str:
    """Return the YAML that `--cfg`, `--package` and `--resolve` select."""
    config = _resolve_for_display(composed) if args.cfg in ("job", "all") else composed.config
    if args.cfg == "all":
        node = config
    elif args.cfg == "hydra":
        node = OmegaConf.masked_copy(config, "hydra")
    else:
        node = get_job_config(config)
    try:
        with set_hydra_config(config):
            if args.package not in (None, "_global_"):
                node = OmegaConf.select(node, args.package, throw_on_missing=True)
            if node is None:
                raise InputError(f"The config has no package '{args.package}'.")
            return OmegaConf.to_yaml(node, resolve=args.resolve) if OmegaConf.is_config(node) else f"{node}\n"
    except OmegaConfBaseException as error:
        raise InputError(f"The config cannot be resolved: {format_exception(error)}.") from error


def _format_help(composer: ConfigComposer, config_text: str) -> str:
    commands = "\n".join(f"  gridschool {name:<19}{summary}" for name, summary in COMMANDS.items())
    groups = "\n".join(f"{group}: {', '.join(composer.loader.get_group_options(group))}" for group in composer.groups)
    return _HELP_TEMPLATE.format(commands=commands, groups=groups, config=config_text)


def _check_run_mode(overrides: Sequence[str], is_sweep: bool) -> None:
    """Reject the sweep keys of a single run and the reverse, which Hydra ignores. Setting both directories is valid."""
    keys = set(map(get_override_key, overrides))
    if is_sweep:
        if "hydra.run.dir" in keys and "hydra.sweep.dir" not in keys:
            raise InputError("hydra.run.dir is the directory of a single run. For a sweep, use hydra.sweep.dir.")
        return
    sweep_keys = {"hydra/launcher", "hydra/sweeper", "max_batched_runs"}
    if "hydra.run.dir" not in keys:
        sweep_keys.add("hydra.sweep.dir")
    if unused_keys := keys & sweep_keys:
        hint = " The directory of a single run is hydra.run.dir." if "hydra.sweep.dir" in unused_keys else ""
        raise InputError(f"{min(unused_keys)} is for a sweep: add -m.{hint}")


def _prepare_workers(config: DictConfig) -> None:
    """Start importing what the workers of a sweep need, if its first job's `config` selects several on this machine."""
    launcher: Any = OmegaConf.to_container(config.hydra.launcher)
    if not launcher["_target_"].endswith("JoblibLauncher") or launcher["n_jobs"] == 1:
        return
    if launcher["n_jobs"] == -1 and get_available_cpus() == 1:
        return
    from gridschool.execution.fork_server import start_fork_server  # noqa: PLC0415 (start-up cost)

    values = flatten_config(get_job_values(config))
    modules = ["gridschool.integrations.hydra.launcher"]
    if values.get("wandb.mode") != "disabled":
        modules.append("wandb")
    if values.get("world.name") == "envpool":
        modules.append("gridschool.worlds.envpool")
    start_fork_server(modules)


def _launch_jobs(composer: ConfigComposer, overrides: list[str], is_multirun: bool, arguments: Sequence[str]) -> None:
    first_overrides = get_boundary_overrides([composer.parse(override) for override in overrides])[0]
    composed = composer.compose_first_job(first_overrides, is_multirun)
    is_sweep = is_multirun or composed.requests_sweep
    _check_run_mode(overrides, is_sweep)
    if is_sweep:
        _prepare_workers(composed.config)

    from gridschool.integrations.hydra import grid, jobs, launcher, search, worker  # noqa: PLC0415 (start-up cost)

    if is_sweep:
        composed = jobs.fill_referenced_keys(composed, worker.has_local_launcher(composed.config.hydra))
        if composed.config.hydra.sweeper._target_.endswith("BasicSweeper"):
            grid.run_grid(composer, composed.config, overrides)
        else:
            command = [argument for argument in arguments if not argument.startswith("hydra.sweep.dir=")]
            search.run_search(composer, composed.config, overrides, ["gridschool", *command])
    elif composer.find_swept_keys(overrides):
        raise InputError("A list of values makes a sweep: add -m. For a value that contains a comma, use quotes.")
    else:
        callbacks = launcher.HydraCallbacks(composed.config)
        launcher.launch_single_run(composed.config, jobs.prepare_run(composed), callbacks)
