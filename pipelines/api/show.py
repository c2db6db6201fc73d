"""`pipelines.show`: computes a dataset's statistics, and writes its card."""

import dataclasses
import html
import posixpath

from ...datagen.core import paths
from ...datagen.core.errors import PixelrollError
from ...datasets.card import markup, page, rebuild, statistics
from ...datasets.metadata import manifest as manifests
from ...datasets.reading import reader
from ...datasets.storage import store as stores
from ...datasets.storage.folder import open_folder
from .function import public
from .kinds import PATH
from .options import Option, Options
from .shared import DatasetOptions


class _Card(Options):
    card = Option(PATH, None, 'The HTML file to write the card to.', "card.html in the dataset's folder")


class ShowOptions(DatasetOptions, _Card):
    """The arguments of `show`."""


@dataclasses.dataclass(frozen=True)
class DatasetSummary:
    """A dataset's statistics and card. Its repr is a table, and a notebook displays the card itself.

    Attributes:
        headline: the environment, the size and the stored arrays, in one line.
        table: a row of formatted statistics for each split, and for each policy of a mixture.
        notes: what a user of the data should know.
        rebuild_command: the shell command that makes the dataset again, if there is one.
        html: the card.
        card: where the card was written; None if it could not be.
        card_error: why it could not be, as in a read-only dataset.
    """

    path: str
    headline: str
    table: dict[str, dict[str, str]]
    notes: tuple[str, ...]
    rebuild_command: str | None
    html: str
    card: str | None
    card_error: str | None

    def __repr__(self) -> str:
        lines = [f'{self.path}: {self.headline}', '', markup.plain_table(self.table), '', *self.notes]
        if self.rebuild_command:
            lines.append(f'To rebuild it: {self.rebuild_command}')
        return markup.printable('\n'.join(lines))

    def _repr_html_(self) -> str:
        # The frame keeps the card's style sheet out of the notebook's.
        return f'<iframe sandbox srcdoc="{html.escape(self.html)}" style="width:100%;height:44em;border:0"></iframe>'


@public
def show(options: ShowOptions) -> DatasetSummary:
    """Computes a dataset's statistics, and writes its card: a web page with episodes, charts and provenance.

    Returns:
        The statistics and the card, which a notebook displays.
    """
    store = stores.find(options.path)
    manifest = store.manifest
    splits = {
        split: statistics.Statistics.of(reader.load(store.folder.location, split))
        for split in manifests.SPLITS
        if split == 'train' or manifest.split(split)
    }
    notes = page.remarks(manifest, splits)
    card = page.render(manifest, splits, notes).encode(errors='backslashreplace')
    location = paths.absolute(options.card) if options.card else store.folder.where(stores.CARD)
    card_error = _write(location, card)
    if card_error and options.card:
        raise PixelrollError(card_error)
    return DatasetSummary(
        path=store.path,
        headline=page.headline(manifest),
        table=statistics.rows(splits),
        notes=tuple(notes),
        rebuild_command=rebuild.command(manifest),
        html=card.decode(),
        card=None if card_error else location,
        card_error=card_error,
    )


def _write(location: str, card: bytes) -> str | None:
    """Writes the card. Returns None, or the reason why it cannot be written there."""
    folder = open_folder(posixpath.dirname(location))
    try:
        folder.write(posixpath.basename(location), card)
    except PixelrollError as error:
        cause = str(error).rpartition(';')[0]
        return f"{cause}; give `card='FILE.html'`, somewhere else."
    finally:
        folder.tidy()
    return None
