"""usage: pixelroll show PATH [flags]

Prints the figures of the dataset at <save_dir>/<name>, and writes card.html into its folder.
"""

import posixpath
from collections.abc import Sequence

from absl import flags as absl_flags

from ...datagen.core import paths
from ...datagen.core.errors import PixelrollError
from ...datasets.card import markup, page, rebuild, statistics
from ...datasets.metadata import manifest as manifests
from ...datasets.reading import reader
from ...datasets.storage import store as stores
from ...datasets.storage.folder import open_folder
from . import options


def define_flags(flags: absl_flags.FlagValues) -> None:
    options.Definer(flags).string('card', None, "Where to write the card, if not into the dataset's folder.")


def run(flags: absl_flags.FlagValues, arguments: Sequence[str]) -> None:
    store = stores.find(options.one_path(arguments, 'show'))
    manifest = store.manifest
    names = [split for split in manifests.SPLITS if split == 'train' or manifest.split(split)]
    splits = {split: statistics.Statistics.of(reader.load(store.folder.location, split)) for split in names}
    notes, command = page.remarks(manifest, splits), rebuild.command(manifest)
    lines = [f'{store.path}: {page.headline(manifest)}', '', markup.plain_table(statistics.rows(splits)), '', *notes]
    print(markup.printable('\n'.join([*lines, *([f'To rebuild it: {command}'] if command else [])])))

    location = paths.absolute(flags.card) if flags.card else store.folder.where(stores.CARD)
    folder, name = open_folder(posixpath.dirname(location)), posixpath.basename(location)
    data = page.render(manifest, splits, notes).encode(errors='backslashreplace')
    try:
        folder.write(name, data)
    except PixelrollError as error:
        raise PixelrollError(f'{str(error).rpartition(";")[0]}; give --card=FILE.html, somewhere else.') from error
    finally:
        folder.tidy()
    print(f'Its card is {location}')
