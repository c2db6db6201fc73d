import re

import pytest

from tests.support import ROOT, ok

PAGES = [ROOT / 'README.md', ROOT / 'BUILD.md', *sorted((ROOT / 'docs').glob('*.md'))]


@pytest.mark.parametrize('page', PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r'\]\(([^):#]+)[)#]', page.read_text()):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize('page', ['README.md', 'docs/datasets.md', 'docs/environments.md', 'docs/rendering.md'])
def test_the_python_examples_run(page, tmp_path, monkeypatch, without_beam):
    monkeypatch.chdir(tmp_path)
    ok('generate', '--distractor=easy', '--num_episodes=4', '--name=cartpole')
    blocks = re.findall(r'```python\n(.*?)```', (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        exec(block, {})
