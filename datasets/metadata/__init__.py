"""What a dataset's manifest records: its schema, its plan of episodes and where they came from."""
