"""The offline benchmark: trains learners on datasets with several seeds, scores them and writes a report."""
