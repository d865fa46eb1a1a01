"""Translating rules and worlds from Python source to expression graphs, without running them."""
