"""The data types and small functions that everything else shares. Nothing here imports the rest of pixelroll."""
