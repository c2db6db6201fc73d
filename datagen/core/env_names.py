"""Tells from an `env_name` alone whether it is built in, and whether opening it imports a user's module."""

SUITE_PREFIX = 'suite:'  # suite:MODULE:NAME[:TASK], a user's own suite.
GYM_PREFIX = 'gym:'  # gym:ID, one of Gymnasium's own environments, or gym:MODULE:ID.
DMC_PREFIX = 'dmc:'  # dmc:MODULE:FACTORY, a user's own dm_control task.


def is_outside(env_name: str) -> bool:
    """Returns whether the task is defined outside pixelroll. A manifest stores the `TaskInfo` of such a task."""
    return env_name.startswith((SUITE_PREFIX, GYM_PREFIX, DMC_PREFIX))


def names_module(env_name: str) -> bool:
    """Returns whether opening the environment imports a module that its name gives. Only a caller may name one.

    `gym:ID` names none, because it is refused unless Gymnasium itself implements the environment.
    """
    if env_name.startswith(GYM_PREFIX):
        return ':' in env_name.removeprefix(GYM_PREFIX)
    return is_outside(env_name)
