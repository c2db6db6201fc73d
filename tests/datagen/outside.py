"""Code from outside the package: the two files that docs/extending.md tells a user to write, and a suite of games."""

import pathlib
import re

from tests.support import ROOT

DOT = 'suite:dot_suite:DotSuite:right'
STRIPES = 'stripes:Stripes'
GUESS = 'suite:guess_suite:suite'

_PAGE = (ROOT / 'docs' / 'extending.md').read_text()
FILES = dict(re.findall(r'Save this as `(\w+\.py)`:\n\n```python\n(.*?)```', _PAGE, re.DOTALL))
FILES['guess_suite.py'] = (pathlib.Path(__file__).parent / 'guess_suite.py').read_text()
(SCRIPT,) = re.findall(r'## Use them\n\n```python\n(.*?)```', _PAGE, re.DOTALL)


def write_modules(folder):
    for name, source in FILES.items():
        (folder / name).write_text(source)
    return folder
