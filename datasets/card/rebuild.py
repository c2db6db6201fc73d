"""Writes a dataset's recipe as one shell command, for its card."""

from ...datagen.core.shell_command import shell_command
from ..metadata import recipe
from ..metadata.manifest import Manifest


def command(manifest: Manifest) -> str | None:
    """Returns the command that makes a dataset again, or None if there is none.

    A manifest holds no paths, so words in capitals stand for the source, the checkpoints and the backgrounds.
    """
    arguments = recipe.arguments(manifest)
    if arguments is None:
        return None
    inputs = recipe.made_with(manifest)
    if inputs.policies:
        labels = arguments['policy']  # A label with a colon is a zoo name or module:factory.
        arguments['policy'] = [label if label == 'random' or ':' in label else f'PATH_OF_{label}' for label in labels]
    if inputs.backgrounds and inputs.backgrounds.source != recipe.BUILT_IN_BACKGROUNDS:
        arguments['background_dir'] = 'BACKGROUNDS'
    return shell_command([inputs.command, *(['SOURCE'] if inputs.source else [])], arguments)
