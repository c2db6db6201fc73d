"""Rebuilds from a dataset's recipe: takes the inputs that only the caller can give, and refuses the wrong ones."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

from ...datagen.core import changes
from ...datagen.core.errors import UsageError, require
from ...datasets.metadata import recipe
from ...datasets.metadata.manifest import Manifest
from ...datasets.metadata.recipe import MadeWith
from ...policies.inference import loading
from ...policies.inference.loading import Source
from .options import Options
from .shared import PolicyOptions

_OTHERWISE = f'To make a different dataset, copy the recipe elsewhere and delete its [{recipe.MADE_WITH}] tables.'


def policy_sources(options: PolicyOptions, env_name: str, action_repeat: int | None) -> list[Source]:
    """Returns the policies to roll out.

    A dataset's recipe can name only built-in policies. The caller gives the others again as `policy`, in the recipe's
    order, with or without the built-in ones. If the recipe needs none, `policy` overrides it like any other argument.
    """
    labels = options.recipe_policies
    needed = _needed_policies(options)
    if not needed:
        return options.policy_sources(env_name, action_repeat)
    given = [] if 'policy' in options.from_recipe else options.policy_sources(env_name, action_repeat)
    if len(given) == len(labels):
        return given
    which = 'each, in that order,' if len(needed) > 1 else 'it'
    require(
        len(given) == len(needed),
        f'The recipe needs {" and ".join(needed)}, which it cannot load itself: a recipe that came with a dataset '
        f'holds no paths, and never imports code. Give {which} as `policy`.',
    )
    remaining = iter(given)
    return [
        loading.resolve(label, env_name, action_repeat=action_repeat) if recipe.is_built_in(label) else next(remaining)
        for label in labels
    ]


def checker(options: Options) -> Callable[[Manifest], None] | None:
    """Returns a function that refuses a new manifest whose inputs are not those that the recipe records.

    Returns None unless the arguments come from a dataset's recipe.
    """
    return functools.partial(_check, options, options.made_with) if options.made_with else None


def _needed_policies(options: Options) -> list[str]:
    """Returns the labels of the policies that a dataset's recipe cannot load."""
    return [label for label in options.recipe_policies if not recipe.is_built_in(label)] if options.made_with else []


def _check(options: Options, recorded: MadeWith, manifest: Manifest) -> None:
    found = recipe.made_with(manifest)
    release = f'pixelroll {recorded.pixelroll}' if recorded.pixelroll else 'the release of pixelroll that made it'
    if recorded.source and found.source and recorded.source.digest != found.source.digest:
        raise UsageError(
            f'The recipe was made from {recorded.source.name} ({recorded.source.digest[:12]}), and {found.source.name} '
            f'({found.source.digest[:12]}) has other contents; give that source. {_OTHERWISE}'
        )
    labels = options.recipe_policies if _needed_policies(options) else [policy.label for policy in found.policies]
    _check_policies(labels, recorded, found, release)
    _check_backgrounds(recorded, found, 'background_dir' in options.given, release)
    # An argument can take a part out of use, such as the ray caster, so only the parts that both use are compared.
    differences = [
        change
        for change in changes.diff(recorded.versions or {}, found.versions or {})
        if change.stored and change.wanted
    ]
    require(
        not differences,
        f'The software here would give other episodes than the recipe did ({changes.describe(differences)}); install '
        f'{release}, with those versions and the same code of your own. {_OTHERWISE}',
    )


def _check_policies(labels: Sequence[str], recorded: MadeWith, found: MadeWith, release: str) -> None:
    """Refuses a policy that stands in for a recorded one and differs from it.

    Args:
        labels: what each of the new dataset's policies stands for. A label that the recipe does not record is one
            that the user chose on purpose.
    """
    for position, (label, policy) in enumerate(zip(labels, found.policies, strict=True)):
        # Two of a factory's policies can share a label, so the one at the same position comes first.
        candidates = [*recorded.policies[position : position + 1], *recorded.policies]
        wanted = next((each for each in candidates if each.label == label), None)
        if wanted is None or wanted == policy:
            continue
        if not recipe.is_built_in(label):
            raise UsageError(
                f'The recipe was made with the policy {label} (digest {wanted.digest[:12]}), and `policy` is '
                f'{policy.label} (digest {policy.digest[:12]}). Other weights or code would give other episodes, so '
                f'give that same policy. {_OTHERWISE}'
            )
        require(
            recorded.task != found.task,  # In another task, a zoo name stands for another policy.
            f'The recipe was made with other weights of {label} ({wanted.digest[:12]}) than these '
            f'({policy.digest[:12]}), so the episodes would differ; install {release}. {_OTHERWISE}',
        )


def _check_backgrounds(recorded: MadeWith, found: MadeWith, folder_given: bool, release: str) -> None:
    old = recorded.backgrounds
    new = found.backgrounds
    if old is None or new is None:
        return
    was_built_in = old.source == recipe.BUILT_IN_BACKGROUNDS
    require(
        was_built_in or folder_given,
        f'The recipe was made with {old.clips} background clips from a folder ({old.source}), and holds no paths; give '
        'that folder as `background_dir`.',
    )
    same_selection = dataclasses.replace(new, source=old.source, clips=old.clips, digest=old.digest) == old
    if not same_selection or was_built_in != (new.source == recipe.BUILT_IN_BACKGROUNDS):
        return  # The caller asked for other clips.
    remedy = f'install {release}' if was_built_in else 'give that folder as `background_dir`'
    require(
        old.digest == new.digest,
        f'The recipe was made with other backgrounds ({old.clips} clips, {old.digest[:12]}) than these ({new.clips} '
        f'clips, {new.digest[:12]}); {remedy}. {_OTHERWISE}',
    )
