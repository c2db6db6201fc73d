"""The operations on datasets: generation, rerendering, verification and packaging. pipelines/api/ calls them."""
