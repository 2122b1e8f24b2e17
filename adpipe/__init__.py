"""adpipe: from an ADNI download to connectomes and a classifier score that can be trusted."""

__version__ = "0.1.0"
