"""An old name, until its last users have moved."""

from ..resampling import open_resampling_env as RedrawnEnv  # noqa
