"""The manual as a site."""

import re
import subprocess
import sys

import pytest

from helpers import ROOT


@pytest.mark.slow
def test_the_site_builds_strictly_and_needs_nothing_from_outside_itself(tmp_path):
    pytest.importorskip("mkdocs")
    site = tmp_path / "site"
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", site]
    subprocess.run(command, cwd=ROOT, check=True)

    pages = {path: path.read_text("utf-8") for path in site.rglob("*.html")}
    del pages[site / "404.html"]  # a server shows it at any depth, so its links are absolute
    for path, html in pages.items():
        assert not re.findall(r'<(?:link|script|img)\b[^>]*"(?:https?:)?//[^>]*', html), path
        for link in set(re.findall(r'<\w[^>]* (?:href|src)="(?!\w+:)([^"#]+)', html)):
            assert (path.parent / link).exists(), (path, link)

    def text(name):
        return " ".join(re.sub(r"<[^>]+>", "", pages[site / name]).split())

    assert "# m from the target, on any axis" in text("config/task.html")
    assert "algo.rollouts integer ≥ 1 and ≤ 1,000" in text("config/algo.html")
    assert "Offer a settings class to the configs of a group" in text("api/realward.html")
    assert "def crouch(" in text("checkout/examples/terms/go2_terms_py.html")
    assert "data:image/png" in pages[site / "tutorials/own_reward.html"]
