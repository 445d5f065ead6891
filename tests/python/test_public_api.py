"""Pins what docs/api.md promises. A release may add to these tables, but not change or remove."""

import argparse
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import tilerun
from tilerun import _cli

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "api.md").read_text()

# Each name's arguments, and then its members.
NAMES = {
    "Estimate": [
        "(*, cycles, seconds, peak_tile_bytes, peak_bytes, collective_bytes, cycles_by_phase, "
        "assumptions)",
        "assumptions collective_bytes cycles cycles_by_phase peak_bytes peak_tile_bytes seconds",
    ],
    "FeedStats": [
        "(*, elements, queued, capacity, device_wait_seconds, host_wait_seconds)",
        "capacity device_wait_seconds elements host_wait_seconds queued",
    ],
    "HaloArray": [
        "(array, sharding, widths, *, sizes=None, periodic=False)",
        "blocks join() map(function, *others) update_halo()",
    ],
    "HostEmbedding": [
        "(table, *, accumulate=False, name=None)",
        "close() lookup(indices) notify() update(indices, rows)",
    ],
    "Infeed": [
        "(source, *, spec=None, name=None, position=0, prefetch=None, io_batch=None, timeout=None, "
        "synthetic=False)",
        "close() dequeue(sharding=None) from_arrays(arrays, *, batch_size=None, epochs=1, "
        "**options) has_next() position spec stats()",
    ],
    "LinkStats": [
        "(*, bytes_from_host, bytes_to_host, bytes_from_peers, bytes_from_remote, bytes_to_remote)",
        "bytes_from_host bytes_from_peers bytes_from_remote bytes_to_host bytes_to_remote",
    ],
    "Outfeed": [
        "(mode='all', *, spec=None, name=None, capacity_bytes=67108864, timeout=20.0)",
        "close() drain() enqueue(element) stats()",
    ],
    "Report": ["(title='Report')", "summary() to_dict() write(directory)"],
    "TimeStats": [
        "(*, cycles, seconds, run_cycles, load_cycles, transfer_cycles, swap_cycles, runs, loads, "
        "swaps)",
        "cycles load_cycles loads run_cycles runs seconds swap_cycles swaps transfer_cycles",
    ],
    "configure": ["(**fields)", ""],
    "drain_trace": ["(device, *, wait=True)", ""],
    "estimate": ["(compiled)", ""],
    "export_executable": ["(compiled, path)", ""],
    "link_stats": ["(device)", ""],
    "register_platform": ["(name, library)", ""],
    "reset_seed": ["(seed)", ""],
    "time_stats": ["(device, *, wait=True)", ""],
}
MODULES = ["tensorflow"]
COMMANDS = {
    "tilerun": "--version",
    "tilerun bench": "",
    "tilerun bench cache": "",
    "tilerun bench cliffs": "--match",
    "tilerun bench cores": "files --threads --bandwidth --match",
    "tilerun bench feeds": "--seconds --soak",
    "tilerun bench libraries": "--match",
    "tilerun bench models": "--peers --match",
    "tilerun bench overheads": "",
    "tilerun bench programs": "files --match",
    "tilerun bench sharding": "files --match",
    "tilerun bench simulator": "",
    "tilerun cache": "action",
    "tilerun devices": "",
    "tilerun exec": "file inputs -o --output --platform --describe",
    "tilerun ops": "--platform script argument",
    "tilerun run": "--platform --report script",
    "tilerun show": "path --report",
}


def arguments_of(function):
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(bare))


def members_of(value):
    names = {*dir(value), *inspect.get_annotations(value)} if inspect.isclass(value) else ()
    return sorted(name for name in names if not name.startswith("_"))


def commands_of(parser):
    commands, words = {}, []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for subparser in action.choices.values():
                commands |= commands_of(subparser)
        elif action.dest != "help":
            words += action.option_strings or [action.dest]
    return commands | {parser.prog: " ".join(words)}


def test_the_names_and_modules():
    assert dir(tilerun) == tilerun.__all__ == list(NAMES)
    modules = sorted(module.name for module in pkgutil.iter_modules(tilerun.__path__))
    assert [name for name in modules if not name.startswith(("_", "libtile"))] == MODULES
    assert all(f"`tilerun.{name}`" in PAGE for name in MODULES)


@pytest.mark.parametrize("name", NAMES)
def test_a_name_keeps_its_arguments_and_members_and_is_documented(name):
    value = getattr(tilerun, name)
    members = members_of(value)
    calls = {m: arguments_of(f) for m in members if callable(f := getattr(value, m, None))}
    assert [arguments_of(value), " ".join(m + calls.get(m, "") for m in members)] == NAMES[name]
    assert value.__name__ == name and value.__doc__
    (listed,) = re.findall(rf"^\| \[`{name}`\].*\|(.*)\|$", PAGE, re.MULTILINE)
    assert sorted(re.findall(r"\w+", listed)) == members


def test_the_commands_keep_their_flags_and_are_documented():
    whole, run, ops = (commands_of(part.make_parser()) for part in (_cli, _cli.run, _cli.ops))
    assert whole | run | ops == COMMANDS
    for command, words in COMMANDS.items():
        usage = re.search(rf"^\| `{command}\b(.*?)`", PAGE, re.MULTILINE)[1]
        assert all(word in usage for word in words.split() if word.startswith("-"))


def test_a_flag_cannot_be_abbreviated(capsys):
    with pytest.raises(SystemExit):
        _cli.make_parser().parse_args(["bench", "feeds", "--sec", "1"])
    assert "unrecognized arguments: --sec" in capsys.readouterr().err


def test_the_links_of_the_page_lead_somewhere():
    for page, anchor in re.findall(r"\]\(([\w-]+\.md)#?([\w-]*)\)", PAGE):
        headings = re.findall(r"^#+ (.*)", (DOCS / page).read_text(), re.MULTILINE)
        anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
        assert anchor in ["", *anchors], page
