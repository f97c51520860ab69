"""Answering requests for code: translated, compiled by comgr, or as PTX."""
