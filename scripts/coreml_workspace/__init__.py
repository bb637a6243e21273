"""A fork-and-patch workspace for coremltools: the series, its trees and their A/B."""

__version__ = "0.1.0"
