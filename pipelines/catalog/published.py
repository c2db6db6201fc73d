"""The published returns that decide whether a policy is called an expert, by task."""

# TD-MPC2's final returns from the state, from its authors' logs (Hansen et al., 2024).
_CONTROL = {
    'acrobot-swingup': 663,
    'ball_in_cup-catch': 984,
    'cartpole-balance': 998,
    'cartpole-balance_sparse': 977,
    'cartpole-swingup': 877,
    'cartpole-swingup_sparse': 850,
    'cheetah-run': 896,
    'finger-spin': 991,
    'finger-turn_easy': 982,
    'finger-turn_hard': 977,
    'fish-swim': 761,
    'hopper-hop': 449,
    'hopper-stand': 955,
    'pendulum-swingup': 838,
    'quadruped-run': 954,
    'quadruped-walk': 971,
    'reacher-easy': 987,
    'reacher-hard': 982,
    'walker-run': 877,
    'walker-stand': 993,
    'walker-walk': 981,
}
# PPO's returns on 200 easy training levels after 25 million steps, from the logs of OpenAI's train-procgen.
_GAMES = {'bigfish': 12.3, 'coinrun': 9.5, 'fruitbot': 29.6, 'starpilot': 31.1}

PUBLISHED: dict[str, float] = _CONTROL | _GAMES
