"""The works that the catalogue's environments come from."""

CONTROL = """@article{tassa2018deepmind,
  title={DeepMind Control Suite},
  author={Tassa, Yuval and others},
  journal={arXiv preprint arXiv:1801.00690},
  year={2018}
}

@article{stone2021distracting,
  title={The Distracting Control Suite: A Challenging Benchmark for Reinforcement Learning from Pixels},
  author={Stone, Austin and Ramirez, Oscar and Konolige, Kurt and Jonschkowski, Rico},
  journal={arXiv preprint arXiv:2101.02722},
  year={2021}
}"""

PROCGEN = """@article{cobbe2019procgen,
  title={Leveraging Procedural Generation to Benchmark Reinforcement Learning},
  author={Cobbe, Karl and Hesse, Christopher and Hilton, Jacob and Schulman, John},
  journal={arXiv preprint arXiv:1912.01588},
  year={2019}
}"""
