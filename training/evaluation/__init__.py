"""Scores a chain against labels. It needs no PyTorch."""
