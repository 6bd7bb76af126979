"""No module imports itself through others, even lazily or only for type checking."""

import graphlib

import grimp
import pytest

PACKAGES = ["realward", "realward_hardware", "realward_policies", "realward_ros", "realward_sim"]


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_has_no_import_cycle(package):
    graph = grimp.build_graph(package, cache_dir=None)
    imports = {
        module: graph.find_modules_directly_imported_by(module) - {module}
        for module in sorted(graph.modules)
    }
    assert any(imports.values())
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        pytest.fail(f"Each of these imports the next: {' -> '.join(reversed(error.args[1]))}")
