"""What `show` reports about a dataset: its statistics, and a card, which is one self-contained HTML page."""
