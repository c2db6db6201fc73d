"""Clones a Control Suite dataset's behaviour from pixels with plain PyTorch, and scores the clone through Gymnasium.

It needs only pixelroll-lite with its extra `control`, and PyTorch. docs/lite.md has the commands and the results.
"""

import argparse
import time
from collections.abc import Callable

import gymnasium
import numpy as np
import torch
from torch import nn

from pixelroll import datasets

FRAME_STACK = 3
BATCH_SIZE = 64
LEARNING_RATE = 2e-3


class Policy(nn.Module):
    """Maps [B, H, W, 3 * FRAME_STACK] uint8 frames to [B, A] actions from -1 to 1."""

    def __init__(self, frames_shape: tuple[int, ...], action_size: int) -> None:
        super().__init__()
        height, width, channels = frames_shape
        self.encoder = nn.Sequential(
            nn.Conv2d(channels, 32, 4, stride=4),
            nn.BatchNorm2d(32),
            nn.ReLU(),
            nn.Conv2d(32, 32, 3, stride=2),
            nn.ReLU(),
            nn.Conv2d(32, 32, 3),
            nn.ReLU(),
            nn.Flatten(),
        )
        features = self.encoder(torch.zeros(1, channels, height, width)).shape[1]
        self.head = nn.Sequential(
            nn.Linear(features, 256),
            nn.LayerNorm(256),
            nn.ReLU(),
            nn.Linear(256, 256),
            nn.ReLU(),
            nn.Linear(256, action_size),
            nn.Tanh(),
        )

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        return self.head(self.encoder(frames.permute(0, 3, 1, 2).float().div_(255).sub_(0.5)))

    @torch.no_grad()
    def act(self, frames: np.ndarray) -> np.ndarray:
        """Returns the [A] action for one stack of frames."""
        return self(torch.from_numpy(frames)[None])[0].numpy()


def train(policy: Policy, dataset: datasets.Dataset, updates: int, seed: int) -> None:
    """Fits `policy` to the dataset's actions, by their mean squared error."""
    optimizer = torch.optim.AdamW(policy.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, total_steps=updates)
    batches = dataset.transitions(BATCH_SIZE, frame_stack=FRAME_STACK, keys=['pixels'], seed=seed, memory=2**30)
    for update, batch in zip(range(1, updates + 1), batches, strict=False):
        frames = torch.from_numpy(batch['observation']['pixels'])
        loss = nn.functional.mse_loss(policy(frames), torch.from_numpy(batch['action']))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if update % 500 == 0:
            print(f'update {update:,}: loss {loss.item():.3f}', flush=True)
    policy.eval()


def evaluate(env: gymnasium.Env, act: Callable[[np.ndarray], np.ndarray], episodes: int) -> np.ndarray:
    """Returns the returns of `act` in new episodes. Every call plays the same ones, and no dataset holds them."""
    env.reset(seed=0)  # It decides the episodes that follow.
    returns = np.zeros(episodes)
    for episode in range(episodes):
        frames, _ = env.reset()
        terminated = truncated = False
        while not (terminated or truncated):
            frames, reward, terminated, truncated, _ = env.step(act(frames))
            returns[episode] += reward
    return returns


def report(name: str, returns: np.ndarray) -> None:
    """Prints the mean of `returns` and its standard error."""
    error = returns.std(ddof=1) / np.sqrt(len(returns))
    print(f'{name:<12}{returns.mean():6.1f} ± {error:.1f} over {len(returns)} episodes')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('dataset', help='a dataset of a Control Suite task, with frames')
    parser.add_argument('--updates', type=int, default=2000)
    parser.add_argument('--episodes', type=int, default=10, help='how many episodes to evaluate on')
    parser.add_argument('--seed', type=int, default=0)
    arguments = parser.parse_args()
    torch.manual_seed(arguments.seed)

    dataset = datasets.load(arguments.dataset)
    with dataset.make_gym_env(keys='pixels', frame_stack=FRAME_STACK) as env:
        policy = Policy(env.observation_space.shape, env.action_space.shape[0])
        start = time.process_time()
        train(policy, dataset, arguments.updates, arguments.seed)
        print(f'Training took {time.process_time() - start:.0f} CPU-seconds.')

        env.action_space.seed(arguments.seed)
        report('random play', evaluate(env, lambda _: env.action_space.sample(), arguments.episodes))
        report('the data', dataset.returns)
        report('the clone', evaluate(env, policy.act, arguments.episodes))


if __name__ == '__main__':
    main()
