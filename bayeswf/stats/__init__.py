"""The statistics: arrays in, small records out."""
