"""Puts the repository's Python files into pixelroll-lite's wheel and sdist. The zoo's weights are left out."""

import pathlib
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGES = ('datagen', 'datasets', 'pipelines', 'policies')


class SourceHook(BuildHookInterface):
    """Takes the source from the repository, two folders up, or from `pixelroll/` in an unpacked sdist."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == 'editable':
            raise ValueError('pixelroll-lite cannot be installed as editable; leave out -e.')
        project = pathlib.Path(self.root).resolve()
        source = project / 'pixelroll' if (project / 'PKG-INFO').exists() else project.parent.parent
        for package in PACKAGES:
            if not (source / package / '__init__.py').exists():
                raise FileNotFoundError(f'{source / package} is missing; build pixelroll-lite in a whole clone.')
            for path in sorted((source / package).rglob('*.py')):
                build_data['force_include'][str(path)] = f'pixelroll/{path.relative_to(source).as_posix()}'
