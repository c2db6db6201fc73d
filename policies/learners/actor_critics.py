"""What each actor-critic is made of. Their numbers are presets, in `algorithms.py`."""

from functools import partial

from . import critic_fits as fits
from . import objectives
from .actor_critic import ActorCritic

sac = partial(ActorCritic, fits.TWIN_Q, objectives.ascend_soft_q)
pc_sac = partial(ActorCritic, fits.TWIN_Q, objectives.match_soft_advantage)
crossnorm_sac = partial(ActorCritic, fits.CROSS_NORM, objectives.ascend_soft_q)
sac_v1 = partial(ActorCritic, fits.SEPARATE_VALUE, objectives.ascend_soft_q)
asac = partial(ActorCritic, fits.DISCRIMINATOR, objectives.ascend_soft_q)
ddpg = partial(ActorCritic, fits.TWIN_Q, objectives.ascend_q)
crossnorm_ddpg = partial(ActorCritic, fits.CROSS_NORM, objectives.ascend_q)
crr = partial(ActorCritic, fits.TWIN_Q, objectives.clone_the_best)
awr = partial(ActorCritic, fits.TWIN_Q, objectives.clone_by_advantage)
pcl = partial(ActorCritic, fits.PATH_CONSISTENCY, objectives.close_path_error)
td3_bc = partial(ActorCritic, fits.SMOOTHED, objectives.ascend_q_and_clone)
cql = partial(ActorCritic, fits.CONSERVATIVE, objectives.ascend_soft_q)
iql = partial(ActorCritic, fits.IN_SAMPLE, objectives.clone_above_the_value)
