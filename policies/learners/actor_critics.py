"""What each actor-critic is made of. Their numbers are presets, in `algorithms.py`."""

from functools import partial

from . import actor_losses
from . import critic_losses as fits
from .actor_critic import ActorCritic

sac = partial(ActorCritic, fits.TWIN_Q, actor_losses.ascend_soft_q)
pc_sac = partial(ActorCritic, fits.TWIN_Q, actor_losses.match_soft_advantage)
crossnorm_sac = partial(ActorCritic, fits.CROSS_NORM, actor_losses.ascend_soft_q)
sac_v1 = partial(ActorCritic, fits.SEPARATE_VALUE, actor_losses.ascend_soft_q)
asac = partial(ActorCritic, fits.DISCRIMINATOR, actor_losses.ascend_soft_q)
ddpg = partial(ActorCritic, fits.TWIN_Q, actor_losses.ascend_q)
crossnorm_ddpg = partial(ActorCritic, fits.CROSS_NORM, actor_losses.ascend_q)
crr = partial(ActorCritic, fits.TWIN_Q, actor_losses.clone_the_best)
awr = partial(ActorCritic, fits.TWIN_Q, actor_losses.clone_by_advantage)
pcl = partial(ActorCritic, fits.PATH_CONSISTENCY, actor_losses.close_path_error)
td3_bc = partial(ActorCritic, fits.SMOOTHED, actor_losses.ascend_q_and_clone)
cql = partial(ActorCritic, fits.CONSERVATIVE, actor_losses.ascend_soft_q)
iql = partial(ActorCritic, fits.IN_SAMPLE, actor_losses.clone_above_the_value)
