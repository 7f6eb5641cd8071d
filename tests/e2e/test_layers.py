"""Holds the #include lines to the dependencies that each folder's CMakeLists.txt declares."""

import graphlib
import re

import pytest
from conftest import ROOT

# The library that users link is declared with plain CMake, and its headers have their own folder.
TARGETS_BY_HAND = {"wire": ("runtime/wire", []), "runtime": ("runtime/library", ["wire"])}
# Any folder may include these, the library too: they need no other file, and nothing linked.
SELF_SUFFICIENT = {
    "runtime/base/descriptor.hpp",
    "runtime/base/error.hpp",
    "runtime/verifier/pattern.hpp",
    "runtime/verifier/deep/kernel_data.hpp",
}
# Each costs seconds for every file that includes it.
HEAVY = re.compile(r"asio\b|CLI/|nlohmann/|hwloc\b")


def declared(root):
    """Each folder that is a target, with the folders that it names in DEPENDS."""
    targets = dict(TARGETS_BY_HAND)
    for path in root.glob("[lr]*/**/CMakeLists.txt"):
        for call in re.findall(r"(?m)^gpulaunch_library\(([^)]*)\)", path.read_text()):
            name, _, depends = call.partition("PRIVATE")[0].partition("DEPENDS")
            targets[name.split()[0]] = (str(path.parent.relative_to(root)), depends.split())
    return {folder: {targets[name][0] for name in names} for folder, names in targets.values()}


def owner(name, graph):
    """The innermost target that holds a file, given by its path or as it is included."""
    if name.startswith(("gpulaunch/", "runtime/include/")):
        return "runtime/library"
    return max((folder for folder in graph if name.startswith(folder + "/")), key=len)


def includes(root):
    """Pairs of a source and what it includes."""
    for top in ("launcher", "runtime"):
        for path in sorted((root / top).rglob("*.[ch]pp")):
            for name in re.findall(r'(?m)^\s*#\s*include\s*["<](.*)[">]', path.read_text()):
                yield str(path.relative_to(root)), name


def is_ours(name):
    assert ".." not in name, f"include {name} by its path from the top"
    return name.startswith(("launcher/", "runtime/", "gpulaunch/"))


def trespasses(root):
    graph = declared(root)
    reach = {}
    for folder in graphlib.TopologicalSorter(graph).static_order():
        reach[folder] = {folder}.union(*(reach[each] for each in graph[folder]))
    return [f"{source} includes {name}" for source, name in includes(root)
            if is_ours(name) and name not in SELF_SUFFICIENT
            and owner(name, graph) not in reach[owner(source, graph)]]


def test_a_folder_includes_only_what_it_depends_on_and_there_is_no_cycle():
    assert trespasses(ROOT) == []


def test_a_stage_depends_on_no_other_stage():
    stages = tuple(f"launcher/{name}/" for name in
                   ("observe", "decide", "verify", "run", "diagnose", "report"))
    assert [f"{source} includes {name}" for source, name in includes(ROOT)
            if source.startswith(stages) and name.startswith(stages)
            and name.split("/")[1] != source.split("/")[1]] == []


def test_the_runtime_knows_nothing_of_the_launcher():
    edges = [(folder, each) for folder, named in declared(ROOT).items() for each in named]
    assert [(user, used) for user, used in [*edges, *includes(ROOT)]
            if user.startswith("runtime/") and used.startswith("launcher/")] == []


def test_the_library_that_users_link_takes_in_no_other_library():
    own = ("runtime/library/", "runtime/include/", "runtime/wire/", *SELF_SUFFICIENT)
    taken = {name for source, name in includes(ROOT) if source.startswith(own)}
    assert [name for name in taken if name.startswith("fmt/") or HEAVY.match(name)] == []
    assert [name for name in taken if is_ours(name)
            and not name.startswith((*own, "gpulaunch/"))] == []


def test_heavy_libraries_stay_out_of_headers():
    users = {source for source, name in includes(ROOT) if HEAVY.match(name)}
    assert users and [source for source in users if source.endswith(".hpp")] == []


def test_a_wrong_include_and_a_cycle_are_both_noticed(gpulaunch):
    for name, depends in (("low", ""), ("middle", "low"), ("high", "middle")):
        gpulaunch.write(f"launcher/{name}/CMakeLists.txt",
                        f"gpulaunch_library({name} DEPENDS {depends})")
    gpulaunch.write("launcher/high/a.cpp", '#include "launcher/low/a.hpp"')
    gpulaunch.write("launcher/low/a.cpp", '#include "launcher/high/a.hpp"')
    assert trespasses(gpulaunch.folder) == ["launcher/low/a.cpp includes launcher/high/a.hpp"]
    gpulaunch.write("launcher/low/CMakeLists.txt", "gpulaunch_library(low DEPENDS high)")
    with pytest.raises(graphlib.CycleError):
        trespasses(gpulaunch.folder)
