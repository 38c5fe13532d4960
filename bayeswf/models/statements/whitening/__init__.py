"""The coordinates of a model's vector (see `vector.py`): what the data say of it, and the map that whitens it."""
